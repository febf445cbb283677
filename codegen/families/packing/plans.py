"""The plans that pack and unpack weights. Each tells the format from its kernels' records."""

from codegen.families.mx.plans import format_of_codes, read_signed_codes_as_bytes
from codegen.formats.block_formats import FORMATS
from codegen.formats.packed_layout import LAYOUT_VERSION, NEWEST_LAYOUT
from codegen.kernel import constants
from codegen.plans.arrays import divide_up, row_major
from codegen.plans.binding import (
    ADD_IT,
    bind_dense,
    dense,
    dtype_of,
    finish,
    is_of,
    operand_of,
    required,
)
from codegen.plans.model import CallState, Dimension, Entry, RefusalError, Shape, product
from codegen.plans.signatures import Planner

# The axes of a label. Its first has length 0.
VERSION_AXIS = 1
FORMAT_AXIS = 2
COLUMNS_AXIS = 3
DEPTH_AXIS = 4
SOURCE_AXIS = 5  # from version 2 on
FP8_BLOCK = 128  # the rows, and the part of the depth, that share a scale in fp8 by block
SCALE_NAMES = ["f32", "bf16", "f16", "f8e8m0"]  # that go with f8e4m3 codes
# By a format's number, less one.
FORMAT_NAMES = [x.name for x in sorted(FORMATS, key=lambda x: x.number)]
FORMAT_CODES = [x.element.name for x in sorted(FORMATS, key=lambda x: x.number)]


def label_axis(kernel: Entry, axis: int) -> Dimension:
    return operand_of(kernel, "label").shape[axis]


def format_number(call: CallState, kernel: Entry) -> int:
    return label_axis(kernel, FORMAT_AXIS).size(call)


def checked_label(call: CallState) -> Shape:
    label = required(call, "label").shape
    if len(label) <= VERSION_AXIS or label[0] != 0:
        raise RefusalError("argument", "the weights are not as pack_weights gives them")
    if label[VERSION_AXIS] > NEWEST_LAYOUT:
        raise RefusalError(
            "argument",
            f"the weights were packed in layout version {label[VERSION_AXIS]}, and this release "
            f"knows versions up to {NEWEST_LAYOUT}; pack them again from their checkpoint",
        )
    is_newest = label[VERSION_AXIS] == NEWEST_LAYOUT and len(label) == SOURCE_AXIS + 2
    if not is_newest and (label[VERSION_AXIS] != LAYOUT_VERSION or len(label) != DEPTH_AXIS + 1):
        raise RefusalError("argument", "the weights are not as pack_weights gives them")
    return label


def kernel_for_label(call: CallState, dtype: str) -> Entry:
    """The first kernel for the weights' format, in this dtype unless that is empty."""
    label = checked_label(call)
    has_dtype = False
    for kernel in call.kernels:
        if dtype == "" or kernel.dtype == dtype:
            has_dtype = True
            is_helper = dtype != "" and kernel.tile_rows == 0
            if format_number(call, kernel) == label[FORMAT_AXIS] and not is_helper:
                return kernel
    if not has_dtype:
        raise RefusalError("dtype", f"it does not support {dtype}; it has {call.dtypes}")
    place = label[FORMAT_AXIS] - 1
    if place < 0 or place >= len(FORMAT_NAMES):
        raise RefusalError("dtype", f"this release knows no weights of format {place + 1}")
    gap = "_" if dtype != "" else ""
    raise RefusalError(
        "dtype",
        f"it needs {call.kernels[0].spec}_{FORMAT_NAMES[place]}_{dtype}{gap}{FORMAT_CODES[place]}, "
        f"{ADD_IT}",
    )


def kernel_for_checkpoint(call: CallState) -> Entry:
    codes = required(call, "codes")
    scales = required(call, "scales")
    element = format_of_codes(call)
    for kernel in call.kernels:
        fewer_axes = len(operand_of(kernel, "codes").shape) - len(
            operand_of(kernel, "scales").shape
        )
        if (
            kernel.dtype == element
            and is_of(scales, dtype_of(kernel, "scales"))
            and len(codes.shape) - len(scales.shape) == fewer_axes
        ):
            return kernel
    is_mx = is_of(scales, "f8e8m0") and element in FORMAT_CODES
    if is_mx or (element == "f4e2m1" and scales.dtype == "f8e4m3"):
        name = "nvfp4" if not is_mx else "mxfp4" if element == "f4e2m1" else "mxfp8"
        if len(codes.shape) == len(scales.shape):
            raise RefusalError("dtype", f"it needs pack_weights_{name}_{element}, {ADD_IT}")
    raise RefusalError(
        "dtype",
        f"{codes.dtype} codes of shape {codes.shape} with {scales.dtype} scales of shape "
        f"{scales.shape} are in no format that it has. Scales are e8m0 or u8 for MXFP8 and MXFP4, "
        "and f8e4m3 for NVFP4; other scales need f8e4m3 codes. fp4 codes lie two to a u8 or i8",
    )


def kernel_for_e4m3(call: CallState, shape: Shape) -> Entry:
    """By the scales' shape. Where two formats allow the same one, they give the same weights."""
    scales = required(call, "scales")
    rank = len(scales.shape)
    rows = shape[:-1]
    groups = (*rows, shape[-1] // constants.block_size)
    blocks = (*shape[:-2], divide_up(shape[-2], FP8_BLOCK), divide_up(shape[-1], FP8_BLOCK))
    matrices = (*shape[:-2], 1, 1)
    has_groups = is_of(scales, "f8e8m0") and shape[-1] % constants.block_size == 0
    stored = "f8e8m0" if is_of(scales, "f8e8m0") else scales.dtype
    pattern = "pack_weights_fp8_row_widened"
    repeats = 1
    if has_groups and scales.shape == groups:
        pattern = "pack_weights_mxfp8"
    elif scales.shape == blocks:
        pattern = "pack_weights_fp8_block" if stored == "f32" else "pack_weights_fp8_block_widened"
    elif scales.shape == rows and scales.dtype == "f32":
        pattern = "pack_weights_fp8_row"
    elif product(scales.shape) == 1 and rank <= len(shape):
        repeats = product(rows)
    elif rank >= len(shape) - 2 and scales.shape == matrices[:rank]:
        repeats = shape[-2]
    elif scales.shape != rows and scales.shape != (*rows, 1):
        pattern = ""
    call.set_axes("repeats", (repeats,))
    for kernel in call.kernels:
        is_meant = kernel.dtype == "f8e4m3" and kernel.pattern == pattern
        if is_meant and is_of(scales, dtype_of(kernel, "scales")):
            return kernel
    if pattern != "" and stored in SCALE_NAMES:
        if pattern == "pack_weights_fp8_row_widened" or pattern == "pack_weights_fp8_block_widened":
            unit = "block" if scales.shape == blocks else "row"
            raise RefusalError(
                "dtype", f"it needs pack_weights_fp8_{unit}_from_{stored}_f8e4m3, {ADD_IT}"
            )
        raise RefusalError("dtype", f"it needs {pattern}_f8e4m3, {ADD_IT}")
    raise RefusalError(
        "shape" if pattern == "" else "dtype",
        f"{scales.dtype} scales of shape {scales.shape} are in no format that it has for "
        f"f8e4m3 codes of shape {shape}. MXFP8 takes {groups} in e8m0. In f32, bf16, f16 or e8m0, "
        f"blocks take {blocks} and rows {rows} or one scale",
    )


def pack_weights(call: CallState) -> None:
    shape = required(call, "codes").shape
    is_fp4 = format_of_codes(call) == "f4e2m1"
    if is_fp4 and len(shape) > 2 and len(shape) > len(required(call, "scales").shape):
        shape = (*shape[:-2], shape[-2] * shape[-1])  # gpt-oss gives each block an axis
        codes = dense(call, "codes")
        call.put("codes", codes.viewed(shape, row_major(shape)))
    if len(shape) < 2 or shape[-2] == 0:
        raise RefusalError("shape", f"codes must be a matrix with rows, not of shape {shape}")
    is_e4m3 = format_of_codes(call) == "f8e4m3"
    kernel = kernel_for_e4m3(call, shape) if is_e4m3 else kernel_for_checkpoint(call)
    read_signed_codes_as_bytes(call)
    depth = 2 * shape[-1] if is_fp4 else shape[-1]
    multiple = label_axis(kernel, DEPTH_AXIS).multiple_of
    if depth % multiple != 0:
        raise RefusalError(
            "shape", f"the depth must be a multiple of {multiple} in this format, not {depth}"
        )
    call.set_axes("depth", (depth,))
    scale = call.tensor("tensor_scale")
    call.set_axes("tensor_scale_axes", scale.shape)
    bind_dense(call, kernel)
    if scale.exists and kernel.pattern != "pack_weights_nvfp4":
        if product(scale.shape) != 0:
            raise RefusalError("argument", "only NVFP4 has a tensor_scale")
    elif scale.exists and product(scale.shape) != 1 and scale.shape != shape[:-2]:
        raise RefusalError(
            "shape",
            f"tensor_scale must be one f32, or one for each matrix of {shape}, "
            f"not of shape {scale.shape}",
        )
    finish(call, kernel)


def unpack_weights(call: CallState) -> None:
    if checked_label(call)[VERSION_AXIS] != LAYOUT_VERSION:
        raise RefusalError(
            "argument", "int4, and fused layers with scales of their own, need unpack_checkpoint"
        )
    kernel = kernel_for_label(call, "")
    bind_dense(call, kernel)
    finish(call, kernel)


PLANS = {"pack_weights": Planner(pack_weights), "unpack_weights": Planner(unpack_weights)}
