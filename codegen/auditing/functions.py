"""Audits a Python function on arrays, such as one of PyTorch or Triton."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from codegen.auditing.audit import Standard, far_off, is_roughly_right, try_samples
from codegen.auditing.report import AuditReport
from codegen.auditing.samples import Sample, Signature
from codegen.errors import InputError, unknown
from codegen.formats.dtypes import Array, DType
from codegen.verify.report import Status

_LIBRARIES = ("numpy", "torch:cuda", "torch", "cupy")


def _given(library: str, array: Array) -> Any:
    if library == "numpy":
        return array.copy()
    if library == "cupy":
        return sys.modules["cupy"].asarray(array)
    torch = sys.modules["torch"]
    bits = torch.from_numpy(array.view(f"i{array.itemsize}").copy())
    return bits.view(getattr(torch, array.dtype.name)).to(library.partition(":")[2] or "cpu")


def _returned(result: Any, name: str, dtype: DType, shape: Sequence[int]) -> Array:
    own = str(getattr(result, "dtype", type(result).__name__)).removeprefix("torch.")
    if own != dtype.numpy.name or tuple(result.shape) != tuple(shape):
        found = f"{own} of shape {tuple(getattr(result, 'shape', ()))}"
        raise InputError(
            f"the function gave {found}, and {name} is {dtype.numpy.name} of shape {tuple(shape)}"
        )
    if hasattr(result, "detach"):
        result = (
            result.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
        )
    return (
        np.ascontiguousarray(result.get() if hasattr(result, "get") else result)
        .view(dtype.numpy)
        .reshape(shape)
    )


def _taken(function: Callable[..., Any], signature: Signature) -> dict[str, DType]:
    """The required operands, and those optional ones that the function has parameters for."""
    operands = {**signature.inputs, **signature.scalars}
    needed = [x for x in signature.required if x in operands]
    with contextlib.suppress(ValueError):  # a built-in function may have no signature
        own = inspect.signature(function).parameters.values()
        by_position = (
            x for x in own if x.kind <= x.POSITIONAL_OR_KEYWORD and x.name not in signature.scalars
        )
        needed += [name for name, _ in zip(signature.inputs, by_position, strict=False)]
        needed += [x.name for x in own if x.name in signature.scalars]
    return {name: dtype for name, dtype in operands.items() if name in needed}


def _libraries(wanted: str | None) -> list[str]:
    """The array libraries to try: the one named, or else all that the program has imported."""
    if wanted is not None and wanted not in _LIBRARIES:
        raise unknown("kind of arrays", wanted, _LIBRARIES)
    if wanted:
        __import__(wanted.partition(":")[0])
        return [wanted]
    loaded = [x for x in _LIBRARIES if x.partition(":")[0] in sys.modules]
    return [x for x in loaded if x != "torch:cuda" or sys.modules["torch"].cuda.is_available()]


def audit_function(
    function: Callable[..., Any], standard: Standard, arrays: str | None
) -> AuditReport:
    if not callable(function):
        raise InputError(f"an audit takes a function on arrays, not {function!r:.60}")
    signature = standard.signature
    taken = _taken(function, signature)
    sampler = standard.sampler(taken)

    def call(library: str, sample: Sample) -> list[Any]:
        given = {name: _given(library, x) for name, x in sample.inputs.items()}
        with np.errstate(all="ignore"):
            results = function(
                *given.values(), **{x: y for x, y in sample.scalars.items() if x in taken}
            )
        listed = results if isinstance(results, tuple | list) else [results] * (results is not None)
        return [*listed, *(given[x] for x in signature.updated)]

    def checked(results: list[Any], sample: Sample) -> list[Array]:
        wanted = {}
        for (name, dtype), right in zip(signature.outputs.items(), sample.expected, strict=False):
            shape = right.exact.shape
            wanted[name] = dtype, shape if dtype is right.dtype else (*shape[:-1], shape[-1] // 2)
        tables = [(x, (signature.inputs[x], sample.inputs[x].shape)) for x in signature.updated]
        if len(results) != len(wanted) + len(tables):
            raise InputError(f"the function must return {', '.join(wanted) or 'nothing'}")
        pairs = zip(results, [*wanted.items(), *tables], strict=True)
        return [_returned(result, name, *kind) for result, (name, kind) in pairs]

    ordinary, refusals = sampler.ordinary(), []
    for library in _libraries(arrays):
        try:
            results = call(library, ordinary)
            break
        except Exception as error:
            refusals.append(f"\n  {library}: {type(error).__name__}: {error}")
    else:
        raise InputError(f"the function takes none of these arrays:{''.join(refusals)}")

    name = getattr(function, "__name__", type(function).__name__)
    report = standard.new_report(name, f"arrays of {library}", taken)
    results = checked(results, ordinary)
    if is_roughly_right(ordinary, results):
        try_samples(standard, sampler, lambda x: checked(call(library, x), x), report)
    else:
        report.status = Status.FAILED
        report.problems.append(far_off(standard, ordinary, results))
        report.hint = f"check the op, and that it takes ({', '.join(taken)}) in this order."
    return report
