"""The call of argsort, which merges as often as a row needs."""

from typing import Any

from codegen.kernel import constants
from codegen.runtime.binding import bind
from codegen.runtime.call import Op
from codegen.runtime.tensors import Library, Tensor


def argsort(
    op: Op, /, x: Any, axis: int = -1, descending: bool = False, *, dtype: object = None
) -> Any:
    def run(library: Library, source: Tensor) -> Any:
        kernels = {kernel.pattern: kernel for kernel in op.kernels_for(source.dtype)}
        order, length = bool(descending), constants.sort_run
        out = bind(op, library, kernels["argsort"], x=source).launch(descending=order)["out"]
        spare = library.empty(out.shape, out.dtype) if length < source.shape[-1] else out
        while length < source.shape[-1]:
            merge = bind(op, library, kernels["argsort_merge"], x=source, runs=out)
            merge.launch(run=length, descending=order, out=spare)
            out, spare, length = spare, out, 2 * length
        return library.result(out)

    return op.along(x, axis, dtype, run)


CALLS = {"argsort": argsort}
