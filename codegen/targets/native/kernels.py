"""From a stored record back to its family and its spec."""

from collections.abc import Mapping
from dataclasses import replace

from codegen import families
from codegen.compiler.instance import Instance
from codegen.compiler.kinds import AnyInstance, instantiate
from codegen.kernel.record import Kernel
from codegen.language.declaration import Declaration

IS_LOADABLE = True


def _interface(kernel: Kernel) -> list[str]:
    return [kernel.pattern, *(parameter.type() for parameter in kernel.parameters)]


def instance_of(kernel: Kernel, specs: Mapping[str, Declaration]) -> AnyInstance:
    spec = specs.get(kernel.spec)
    if spec is None:
        raise LookupError(f"its spec '{kernel.spec}' was not found; name the file with --specs")
    instance = instantiate(spec, kernel.dtype, kernel.target, kernel.saturate, kernel.columns)
    instance = replace(instance, batch_invariant=kernel.batch_invariant)
    if isinstance(instance, Instance):
        # A kernel is held to correct rounding only if its folder promises that.
        settled = replace(instance, may_settle=True)
        instance = settled if kernel.promise in ("exact", settled.promise) else instance
    else:
        instance = replace(instance, may_be_tiled=kernel.tile is not None)
    definitions = families.define(instance, "", "")
    if not any(_interface(x.kernel) == _interface(kernel) for x in definitions):
        raise LookupError(f"its spec at {spec.location} has other parameters now; regenerate")
    return instance
