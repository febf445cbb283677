"""cuspec's own kernel names and parameter lists."""

from codegen.kernel.record import Definition
from codegen.language.kinds import AnyInstance
from codegen.language.reduction import ReductionInstance
from codegen.language.tensor import TensorInstance
from codegen.targets.elementwise import elementwise_kernels
from codegen.targets.tensor import reduction_kernels, tensor_kernels


def build_kernels(instance: AnyInstance, stem: str, prefix: str) -> list[Definition]:
    if isinstance(instance, ReductionInstance):
        return reduction_kernels(instance, stem, prefix)
    if isinstance(instance, TensorInstance):
        return tensor_kernels(instance, stem, prefix)
    return elementwise_kernels(instance, stem, prefix)
