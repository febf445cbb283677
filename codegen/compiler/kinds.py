"""Traced specs and hand-written ops, seen as one."""

from collections.abc import Iterator, Sequence

from codegen.compiler import instance as traced
from codegen.compiler.instance import Instance
from codegen.compiler.neutrality import identity_fault
from codegen.errors import InputError
from codegen.formats.dtypes import DType
from codegen.language.declaration import Declaration, Loop, Spec
from codegen.language.tensor import TensorInstance, TensorOp

AnyInstance = Instance | TensorInstance


def instantiate(
    spec: Declaration, dtype: DType, target: DType | None, saturate: bool, columns: int = 0
) -> AnyInstance:
    if isinstance(spec, TensorOp):
        return TensorInstance(spec, dtype, saturate, target)
    assert isinstance(spec, Spec)
    return Instance(spec, dtype, target, saturate, columns=columns or None)


def instances(spec: Declaration, dtypes: Sequence[DType], overflow: str) -> Iterator[AnyInstance]:
    """Every instance of the spec within `dtypes`, in a folder with this overflow rule."""
    if isinstance(spec, Spec):
        for found in traced.instances(spec, dtypes, overflow):
            # An identity such as -1e30 serves real data, so only `verify` tries the extremes.
            if spec.loop is Loop.REDUCTION and (
                fault := identity_fault(found, with_extremes=False)
            ):
                raise InputError(fault, spec.location)
            yield found
        return
    assert isinstance(spec, TensorOp)
    for dtype in (dtype for dtype in spec.dtypes if dtype in dtypes):
        saturate = overflow == "saturate" and dtype.is_fp8 and spec.bound is not None
        for target in [x for x in spec.targets if x in dtypes] if spec.targets else [None]:
            yield TensorInstance(spec, dtype, saturate, target)
