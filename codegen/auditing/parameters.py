"""A foreign kernel's parameter list: as `--parameters` gives it, and as the compiler sees it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from codegen.auditing.samples import Signature
from codegen.auditing.sizes import values_of
from codegen.errors import InputError, unknown
from codegen.formats import dtypes
from codegen.formats.dtypes import I64, DType

NULL = "null"
_COUNT_TYPES = ("u64", "size_t")


@dataclass(frozen=True)
class Declared:
    """A parameter's type in C++."""

    is_pointer: bool
    is_written: bool  # whether it points at something that is not const
    size: int  # of the value, or of what it points at
    dtype: DType | None  # None for void, a vector or a struct

    def __str__(self) -> str:
        name = self.dtype.name if self.dtype else "..." if self.is_pointer else f"{self.size} bytes"
        return f"{'const ' * (not self.is_written)}{name}*" if self.is_pointer else name


@dataclass(frozen=True)
class Listed:
    text: str  # an operand's name, "null", or arithmetic on sizes
    dtype: DType | None = None  # of a value, if it is not cuspec's
    overwritten_by: str | None = None  # the output that takes an input's place

    def __str__(self) -> str:
        place = f"={self.overwritten_by}" if self.overwritten_by else ""
        return self.text + place + (f":{self.dtype}" if self.dtype else "")


def spelled(listed: Sequence[Listed]) -> str:
    return "--parameters " + ",".join(map(str, listed))


def _listed(entry: str, signature: Signature, sizes: Mapping[str, int]) -> Listed:
    text, _, type_name = (x.strip() for x in entry.partition(":"))
    text, _, output = (x.strip() for x in text.partition("="))
    arrays = signature.arrays
    if text.isidentifier() and text not in (known := [*arrays, *signature.scalars, *sizes, NULL]):
        raise InputError(
            f"{unknown('parameter', text, known).message} The spec has {', '.join(known[:-1])}"
        )
    if not text.isidentifier():
        values_of(text, sizes)
    if output and (text not in signature.inputs or output not in signature.outputs):
        raise InputError(f"'{entry}' must be an input and the output that replaces it, as in x=out")
    if output and arrays[text].size != arrays[output].size:
        raise InputError(f"{output} cannot replace {text}, whose elements have another size")
    dtype = I64 if type_name in _COUNT_TYPES else dtypes.parse(type_name) if type_name else None
    if dtype and text in (*arrays, NULL) and dtype is not arrays.get(text):
        raise InputError(f"'{entry}': an array has the spec's dtype; only a value takes a type")
    return Listed(text, None if text in arrays else dtype, output or None)


def parse(text: str | None, signature: Signature) -> list[Listed]:
    """With no text, the list is that of cuspec's own kernel."""
    counts = [x for x in signature.sizes if x != "rows"]
    ours = [*counts, *signature.inputs, *signature.scalars, *signature.outputs]
    sizes = dict.fromkeys((*signature.sizes, "block"), 1)
    listed = [_listed(x, signature, sizes) for x in (ours if text is None else text.split(","))]
    named = [name for x in listed for name in (x.text, x.overwritten_by)]
    if missing := [name for name in signature.required if name not in named]:
        in_place = "; for a kernel that works in place, write x=out" * (
            missing[-1] in signature.outputs
        )
        raise InputError(f"--parameters lacks {', '.join(missing)}{in_place}")
    if twice := [name for name in signature.outputs if named.count(name) > 1]:
        raise InputError(f"--parameters has {twice[0]} twice")
    return listed


def value_dtype(listed: Listed, signature: Signature) -> DType:
    return listed.dtype or signature.scalars.get(listed.text, I64)


def mismatch(listed: Listed, declared: Declared, signature: Signature) -> str | None:
    """None if `listed` fits the declared parameter; otherwise what it is, for a message."""
    if listed.text == NULL:
        return None if declared.is_pointer else "a pointer"
    if listed.text not in signature.arrays:
        dtype = value_dtype(listed, signature)
        if declared.is_pointer and listed.text not in signature.scalars:
            return "a number"
        is_alike = declared.dtype and not dtype.is_float and not declared.dtype.is_float
        fits = declared.dtype is dtype or (
            declared.size == dtype.size and (is_alike or not declared.dtype)
        )
        return None if fits else f"of the type {'size_t' if dtype is I64 else dtype}"
    dtype = signature.arrays[listed.text]
    if not declared.is_pointer:
        return "an array"
    if (
        listed.text in (*signature.outputs, *signature.updated) or listed.overwritten_by
    ) and not declared.is_written:
        return "written to"
    # Integers may hold the bits of a float, or several packed elements.
    is_other = declared.dtype and declared.dtype is not dtype and declared.dtype.is_float
    return f"an array of {dtype}" if is_other else None


def _retyped(x: Listed, own: Declared, signature: Signature) -> Listed:
    """A value with the type that the kernel declares, if that type can hold it."""
    is_count = x.text not in signature.scalars and not re.search(r"[.]|\de", x.text)
    is_real = x.text in signature.scalars and signature.scalars[x.text].is_float
    if x.text in (*signature.arrays, NULL) or not own.dtype:
        return x
    if is_count if own.dtype.is_float else is_real:
        return x
    plain = replace(x, dtype=None)
    return replace(x, dtype=own.dtype) if mismatch(plain, own, signature) else plain


def _likely(
    listed: Sequence[Listed], declared: Sequence[Declared], signature: Signature
) -> list[Listed] | None:
    """The same entries in an order and with types that the kernel takes."""
    left, found = list(listed), []
    for own in declared:
        fitting = [x for x in left if not mismatch(_retyped(x, own, signature), own, signature)]
        if not fitting:
            return None
        left.remove(fitting[0])
        found.append(_retyped(fitting[0], own, signature))
    return None if left else found


def require_matching(
    kernel: str, listed: Sequence[Listed], declared: Sequence[Declared], signature: Signature
) -> None:
    pairs = enumerate(zip(listed, declared, strict=False), 1)
    faults = [
        f"parameter {place} is {own}, but {x.text} is {what}"
        for place, (x, own) in pairs
        if (what := mismatch(x, own, signature))
    ]
    if len(listed) != len(declared):
        faults = [f"that is {len(declared)} parameters, and {spelled(listed)} has {len(listed)}"]
    if not faults:
        return
    hint = "Name them in the kernel's order. Give null or a number for one that the spec lacks."
    held = {x.dtype for x in declared if x.is_pointer and x.dtype and x.dtype.is_float}
    if likely := _likely(listed, declared, signature):
        hint = f"Try {spelled(likely)}"
    elif len(held) == 1 and held.isdisjoint(signature.inputs.values()):
        hint = f"Try --dtype {held.pop()}"
    raise InputError(
        f"{kernel} takes ({', '.join(map(str, declared))}): {faults[0]}.\nHint: {hint}"
    )
