"""cuspec's own kernel names and parameter lists."""

from codegen.emit.kernel import Kernel
from codegen.spec.kinds import AnyInstance
from codegen.spec.reduction import ReductionInstance
from codegen.spec.tensor import TensorInstance
from codegen.targets.elementwise import elementwise_kernels
from codegen.targets.tensor import reduction_kernels, tensor_kernels


def build_kernels(instance: AnyInstance, family: str, prefix: str) -> list[Kernel]:
    if isinstance(instance, ReductionInstance):
        return reduction_kernels(instance, family, prefix)
    if isinstance(instance, TensorInstance):
        return tensor_kernels(instance, family, prefix)
    return elementwise_kernels(instance, family, prefix)
