"""Calls of softmax and the norms."""

from typing import Any

from codegen.runtime.binding import bind
from codegen.runtime.call import Op
from codegen.runtime.tensors import Library, Tensor


def softmax(op: Op, /, x: Any, axis: int = -1, *, dtype: object = None) -> Any:
    def run(library: Library, source: Tensor) -> Any:
        return bind(op, library, op.kernel_for(source.dtype), x=source).run()

    return op.along(x, axis, dtype, run)


def _norm(op: Op, x: Any, eps: float, dtype: object, **factors: Any) -> Any:
    with op.arrays([x, *factors.values()], dtype) as library:
        source = library.contiguous(x)
        return bind(op, library, op.kernel_for(source.dtype), x=source, **factors).run(eps=eps)


def rms_norm(
    op: Op, /, x: Any, weight: Any = None, eps: float = 1e-5, *, dtype: object = None
) -> Any:
    return _norm(op, x, eps, dtype, weight=weight)


def layer_norm(
    op: Op,
    /,
    x: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    dtype: object = None,
) -> Any:
    return _norm(op, x, eps, dtype, weight=weight, bias=bias)


CALLS = {"softmax": softmax, "log_softmax": softmax, "rms_norm": rms_norm, "layer_norm": layer_norm}
