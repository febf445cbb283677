"""Ops along rows: softmax, the norms, and rotary embedding. k is a row's width."""

from typing import Any

import numpy as np

from codegen.dtypes import FLOATS_TO_FP8, Array
from codegen.language.tensor import Bound, tensor_op


def _below_peak(x: Array, axis: int) -> Any:
    return x - x.max(axis, keepdims=True, initial=-np.inf)


def _steps(x: Array, axis: int = -1) -> Any:
    return 16 + np.sqrt(x.shape[axis])


def _softmax_error(y: Array, x: Array, axis: int = -1) -> Any:
    # exp magnifies the rounding of its argument.
    return np.abs(y) * (_steps(x, axis) + 4 * np.minimum(-_below_peak(x, axis), 1000))


@tensor_op(dtypes=FLOATS_TO_FP8, bound=Bound("(16 + sqrt k + 4 (max - x)) e y", _softmax_error))
def softmax(x: Array, axis: int = -1) -> Any:
    """exp(x) over its row's sum. -inf gives 0; a row of nothing else, or with NaN or inf, NaN."""
    grown = np.exp(_below_peak(x, axis))
    return grown / grown.sum(axis, keepdims=True)


def _log_softmax_error(y: Array, x: Array, axis: int = -1) -> Any:
    return _steps(x, axis) + 4 * np.abs(y)


@tensor_op(dtypes=FLOATS_TO_FP8, bound=Bound("(16 + sqrt k + 4 |y|) e", _log_softmax_error))
def log_softmax(x: Array, axis: int = -1) -> Any:
    """The logarithm of the softmax."""
    shifted = _below_peak(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _mean(x: Array) -> Any:
    return x.sum(-1, keepdims=True) / x.shape[-1]


def _rms_error(y: Array, x: Array, weight: Array | None = None, eps: float = 1e-5) -> Any:
    return _steps(x) * np.abs(y)


@tensor_op(dtypes=FLOATS_TO_FP8, bound=Bound("(16 + sqrt k) e |y|", _rms_error))
def rms_norm(x: Array, weight: Array | None = None, eps: float = 1e-5) -> Any:
    """x / sqrt(mean(x^2) + eps) * weight. The weight may be null."""
    return x / np.sqrt(_mean(x * x) + eps) * (1 if weight is None else weight)


def _layer_error(
    y: Array, x: Array, weight: Array | None = None, bias: Array | None = None, eps: float = 1e-5
) -> Any:
    centered = x - _mean(x)
    spread = np.sqrt(_mean(centered**2) + eps)
    # The mean's own rounding shifts each result, and through the variance it scales them too.
    from_mean = 4 * _mean(np.abs(x)) / spread * (1 + np.abs(centered) / spread)
    relative = _steps(x) * np.abs(centered) / spread
    return (relative + from_mean) * (1 if weight is None else np.abs(weight)) + np.abs(y)


@tensor_op(
    dtypes=FLOATS_TO_FP8,
    bound=Bound("((16 + sqrt k) |z| + 4 (1 + |z|) mean|x| / std) e |w| + e |y|", _layer_error),
)
def layer_norm(
    x: Array, weight: Array | None = None, bias: Array | None = None, eps: float = 1e-5
) -> Any:
    """(x - mean) / sqrt(variance + eps) * weight + bias. Weight and bias may be null."""
    normed = rms_norm.function(x - _mean(x), weight, eps)
    return normed if bias is None else normed + bias


def _turned(x: Array, cos: Array, sin: Array, interleaved: bool, sign: int = -1) -> Any:
    p, q = (x[..., 0::2], x[..., 1::2]) if interleaved else np.split(x, 2, axis=-1)
    parts = [p * cos + sign * q * sin, p * sin + q * cos]
    return np.stack(parts, axis=-1 if interleaved else -2).reshape(x.shape)


def _rotary_bound(interleaved: bool) -> Bound:
    def error(y: Array, x: Array, cos: Array, sin: Array) -> Any:
        return 2 * _turned(np.abs(x), np.abs(cos), np.abs(sin), interleaved, sign=1)

    return Bound("2 e sum|products|", error)


@tensor_op(dtypes=FLOATS_TO_FP8, bound=_rotary_bound(interleaved=False))
def rope(x: Array, cos: Array, sin: Array) -> Any:
    """Rotary embedding that pairs each element of a row's first half with one of its second."""
    return _turned(x, cos, sin, interleaved=False)


@tensor_op(dtypes=FLOATS_TO_FP8, bound=_rotary_bound(interleaved=True))
def rope_interleaved(x: Array, cos: Array, sin: Array) -> Any:
    """Rotary embedding that pairs neighbours."""
    return _turned(x, cos, sin, interleaved=True)
