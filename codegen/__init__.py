"""cuspec: op specs in Python become macro-free CUDA sources.

Besides the names in `__all__`, every built-in op (`exp`, `silu`, `where`, ...) can be imported
from here for use in specs.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from codegen.errors import CuspecError
from codegen.formats.dtypes import FLOATS, FP8, INTEGERS, SIGNED_INTEGERS
from codegen.language.declaration import Spec
from codegen.language.decorators import elementwise, rowwise
from codegen.language.loading import builtin_op
from codegen.language.reduction import reduction
from codegen.language.signature import OnDevice, PerColumn, PerGroup, PerRow, Seed, Table
from codegen.language.value import Value, column, concat, erfc, exponent, interleave, isnan, uniform
from codegen.version import __version__ as __version__

if TYPE_CHECKING:
    from codegen.auditing.report import AuditReport
    from codegen.runtime.kernels import Kernels

__all__ = [
    "FLOATS",
    "FP8",
    "INTEGERS",
    "SIGNED_INTEGERS",
    "CuspecError",
    "OnDevice",
    "PerColumn",
    "PerGroup",
    "PerRow",
    "Seed",
    "Table",
    "Value",
    "audit",
    "column",
    "concat",
    "elementwise",
    "erfc",
    "exponent",
    "interleave",
    "isnan",
    "load",
    "reduction",
    "rowwise",
    "uniform",
]


def load(
    folder: str | Path = "generated", backend: Literal["cpu", "cuda"] = "cpu", copy: bool = True
) -> "Kernels":
    """The kernels of a generated folder as functions on arrays; compiled on first use.

    With copy=False, a call that would copy an array raises instead.
    """
    from codegen.runtime.kernels import Kernels  # generating never needs the running half

    return Kernels(folder, backend, copy)


def audit(
    function: Callable[..., Any],
    *,
    op: str,
    dtype: object,
    specs: str | Path | Sequence[str | Path] | None = None,
    ulps: int | None = None,
    columns: int | Sequence[int] = (),
    arrays: str | None = None,
) -> "AuditReport":
    """Holds a function on arrays to a spec, as `cuspec audit` does a kernel. Print the report."""
    from codegen.auditing.audit import Standard, find_instance
    from codegen.auditing.functions import audit_function

    paths = [specs] if isinstance(specs, str | Path) else specs
    instance = find_instance(op, dtype, None if paths is None else list(map(str, paths)))
    widths = [columns] if isinstance(columns, int) else columns
    return audit_function(function, Standard(instance, ulps, widths), arrays)


if TYPE_CHECKING:  # An editor would take any name for one that __getattr__ gives.
    _op = Spec.__new__(Spec)
    abs = add = add_rms_norm = add_rms_norm_fp8 = affine = ceil = clamp = copy = cos = _op
    cross_entropy = cumsum = div = elu = eq = erf = exp = exp2 = expm1 = fill = floor = ge = _op
    gelu = gelu_mul = gelu_tanh = gt = layer_norm = le = leaky_relu = log = log1p = log2 = _op
    log_softmax = lt = maximum = minimum = mul = ne = neg = nvfp4_quantize = _op
    nvfp4_tensor_scale = pow = quantize_fp8_groups = quantize_fp8_rows = reciprocal = relu = _op
    rint = rms_norm = round = rsqrt = sample = sigmoid = sign = silu = silu_mul = silu_mul_fp8 = _op
    sin = softmax = softplus = sqrt = square = sub = tanh = trunc = where = _op
else:

    def __getattr__(name: str) -> Spec:
        op = builtin_op(name)
        if op is None:
            raise AttributeError(f"module 'codegen' has no attribute '{name}'")
        return op
