"""n counts the packed words. Each block format has its own kernels."""

from collections.abc import Iterator
from dataclasses import replace

from codegen.families.skeleton import Skeleton, hand_written
from codegen.formats.block_formats import E8M0, FORMATS, BlockFormat
from codegen.formats.dtypes import BY_NAME, F32, DType
from codegen.formats.packed_layout import label_shape, panel_words
from codegen.kernel import constants
from codegen.kernel.names import camel_case
from codegen.kernel.parameters import count, counts, read, written
from codegen.kernel.record import Kernel, Launch, Parameter, Role
from codegen.kernel.sizes import Axes, Axis, SymbolicShape, divide_up, product

_BYTE, _WORD = BY_NAME["u8"], BY_NAME["i32"]
COLUMNS = Axis("columns")
_EXPERTS, _TENSOR_SCALES = Axes("experts"), Axes("tensor_scale_axes")
REORDER = "_reorder"  # ends the pattern of a kernel that puts x into the order of the weights
_WIDENED = "_widened"  # ends the pattern of a kernel that converts the scales to f32


def depth_of(format: BlockFormat) -> Axis:
    return Axis("depth", format.depth_multiple)


def formats_of(element: DType) -> list[BlockFormat]:
    return [x for x in FORMATS if x.element is element]


def format_of(kernel: Kernel) -> BlockFormat:
    found = formats_of(kernel.target or kernel.dtype)
    pattern = kernel.pattern.removesuffix(_WIDENED).removesuffix(REORDER)
    return next(x for x in found if pattern == f"{kernel.op}_{x.name}")


def widened_dtype(kernel: Kernel) -> DType | None:
    """That of the scales, if the kernel converts them to f32."""
    if not kernel.pattern.endswith(_WIDENED):
        return None
    return next(x.holds or x.dtype for x in kernel.parameters if x.name == "scales")


def _strips(format: BlockFormat, leading: SymbolicShape) -> SymbolicShape:
    words = panel_words(format) * divide_up(depth_of(format), constants.panel_depth)
    words = words + constants.strip_columns if format.has_factors else words
    return (*leading, divide_up(COLUMNS, constants.strip_columns), words)


def packed(format: BlockFormat, leading: SymbolicShape = ()) -> list[Parameter]:
    return [
        read("strips", _WORD, _strips(format, leading)),
        read("label", _BYTE, label_shape(format, COLUMNS, depth_of(format))),
    ]


def _stored(format: BlockFormat) -> list[Parameter]:
    depth, is_mx = depth_of(format), format.scale is E8M0
    code = format.element if format.codes_per_byte == 1 else _BYTE
    lines = divide_up(COLUMNS, format.group_columns) if format.group_columns > 1 else COLUMNS
    groups = [divide_up(depth, format.group)] if format.group else []
    return [
        read("codes", code, (_EXPERTS, COLUMNS, depth // format.codes_per_byte)),
        read(
            "scales",
            _BYTE if is_mx else format.scale,
            (_EXPERTS, lines, *groups),
            holds=E8M0 if is_mx else None,
        ),
    ]


def _as_outputs(arrays: list[Parameter]) -> list[Parameter]:
    return [replace(x, role=Role.OUTPUT) for x in arrays]


def for_format(
    skeleton: Skeleton, op: str, format: BlockFormat, x: DType | None = None
) -> Skeleton:
    """With the format in its name and pattern, and as its last template argument."""
    types = [own for own in (format.element, format.scale) if own is not E8M0]
    names = [own.cuda for own in types]
    headers = [y for own in types for y in own.conversion_headers]
    if format.is_integer and x:
        names[0], headers = f"cuspec::Int4Code<{x.cuda}>", ["int4.cuh"]
    return replace(
        skeleton,
        choices=(*skeleton.choices, f"cuspec::{camel_case(format.name)}<{', '.join(names)}>"),
        pattern=f"{op}_{format.name}{skeleton.pattern or ''}",
        name=skeleton.name.replace("{op}", f"{{op}}_{format.name}"),
        further_headers=("block_formats.cuh", *headers),
    )


def _skeleton(verb: str, format: BlockFormat, *parameters: Parameter) -> Skeleton:
    sizes = (count("n", product(_strips(format, (_EXPERTS,)))), *counts(COLUMNS, depth_of(format)))
    launch = Launch(constants.block_threads, constants.block_threads)
    plain = Skeleton("packing.cuh", f"packing::{verb}", (*sizes, *parameters), launch)
    return for_format(plain, f"{verb}_weights", format)


def _widening(format: BlockFormat, stored: DType) -> Skeleton:
    (codes, _), shape = _stored(format), (Axes("scale_axes"),)
    scales = read("scales", stored, shape)
    if stored is E8M0:
        scales = replace(scales, dtype=_BYTE, holds=E8M0)
    outputs = _as_outputs(packed(format, (_EXPERTS,)))
    plain = _skeleton("pack", format, *counts(Axis("repeats")), codes, scales, *outputs)
    header = "" if stored is E8M0 else stored.header
    return replace(
        plain,
        body="packing::pack_widened",
        pattern=f"{plain.pattern}{_WIDENED}",
        name=plain.name.replace("{dtypes}", f"from_{stored.name}_{{dtypes}}"),
        further_headers=(*plain.further_headers, *filter(None, [header])),
        usage="Each scale stands for `repeats` of the format's in turn, and becomes an f32.",
    )


def _pack(element: DType) -> Iterator[Skeleton]:
    for format in formats_of(element):
        yield _skeleton(
            "pack",
            format,
            count("tensor_scales", _TENSOR_SCALES),
            *_stored(format),
            read("tensor_scale", F32, (_TENSOR_SCALES,), is_optional=True),
            *_as_outputs(packed(format, (_EXPERTS,))),
        )
        if format.scale is F32:
            # An f32 needs such a kernel only to be repeated over rows.
            stored = [BY_NAME["bf16"], BY_NAME["f16"], E8M0, *[F32] * (not format.group)]
            yield from (_widening(format, x) for x in stored)


def _unpack(element: DType) -> Iterator[Skeleton]:
    for format in formats_of(element):
        yield _skeleton(
            "unpack",
            format,
            *packed(format, (_EXPERTS,)),
            *_as_outputs(_stored(format)),
            written("tensor_scale", F32, (_EXPERTS if format.has_tensor_scale else 0,)),
        )


FAMILY = hand_written({"pack_weights": _pack, "unpack_weights": _unpack})
