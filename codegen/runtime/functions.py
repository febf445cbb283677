"""The Python function that calls each pattern of kernel."""

from collections.abc import Callable
from typing import Any

from codegen.errors import InputError
from codegen.kernel.record import Kernel
from codegen.runtime import elementwise, image, indexing, matmul, mx, reduce, rows

_PATTERNS: dict[Callable[..., Any], str] = {
    elementwise.apply: "elementwise strided",
    reduce.reduce: "reduction nonempty_reduction",
    rows.softmax: "softmax log_softmax",
    rows.rms_norm: "rms_norm",
    rows.layer_norm: "layer_norm",
    rows.rope: "rope rope_interleaved",
    rows.argsort: "argsort argsort_merge",
    indexing.read: "index_select gather",
    indexing.write: "scatter scatter_add index_add",
    image.convolve: "conv1d conv2d",
    image.convolve_transposed: "conv_transpose1d conv_transpose2d",
    image.im2col: "im2col",
    image.pool: "max_pool2d avg_pool2d",
    image.upsample_nearest: "upsample_nearest2d",
    image.upsample_bilinear: "upsample_bilinear2d",
    mx.quantize: "mx_quantize",
    mx.dequantize: "mx_dequantize",
    matmul.matmul: "matmul",
    matmul.grouped_matmul: "grouped_matmul",
    matmul.mx_linear: "mx_linear",
}
_FUNCTIONS = {name: function for function, names in _PATTERNS.items() for name in names.split()}


def function_for(kernel: Kernel) -> Callable[..., Any]:
    """It takes the Op, and then the user's arguments."""
    if kernel.pattern not in _FUNCTIONS:
        raise InputError(
            f"the manifest gives {kernel.name} the unknown pattern '{kernel.pattern}'; "
            "it is damaged, or from a newer cuspec"
        )
    is_cast = kernel.is_elementwise and kernel.target
    return elementwise.cast if is_cast else _FUNCTIONS[kernel.pattern]
