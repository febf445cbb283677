"""The quantizer is a row spec. One kernel finds its tensor scale, and one swizzles."""

from collections.abc import Iterator
from dataclasses import replace

from codegen.compiler.instance import Instance
from codegen.families.mx.kernels import BYTE, swizzler
from codegen.families.rows import kernels as rows
from codegen.families.rows import shapes
from codegen.families.skeleton import Skeleton, hand_written
from codegen.formats.block_formats import NVFP4
from codegen.formats.dtypes import BY_NAME, F32, DType
from codegen.kernel import constants
from codegen.kernel.definition import Definition
from codegen.kernel.parameters import count, optional_scale, read, written
from codegen.kernel.record import Launch, Parameter, Role
from codegen.kernel.sizes import Axis
from codegen.language.tensor import TensorInstance

ENCODE, FIND_SCALE, SWIZZLE = (f"nvfp4_quantize{x}" for x in ("", "_tensor_scale", "_swizzle"))
_ROWS, _COLUMNS = shapes.ROWS, Axis("columns", multiple_of=NVFP4.group)
_GROUPS = _COLUMNS // NVFP4.group
_BLOCKS = count("n", _ROWS * _GROUPS)


def _around_the_spec(wide: DType) -> Iterator[Skeleton]:
    yield Skeleton(
        "nvfp4_scale.cuh",
        "nvfp4::tensor_scale",
        (
            _BLOCKS,
            read("x", wide, (_ROWS, _COLUMNS)),
            optional_scale("tensor_scale"),
            replace(written("tensor_scale_out", F32, ()), keyword="tensor_scale"),
            Parameter("workspace", Role.WORKSPACE, BY_NAME["u32"], shape=(2,), zeroed=2),
        ),
        Launch(constants.block_threads, 4 * constants.block_threads),
        pattern=FIND_SCALE,
        name="{op}_tensor_scale_{dtypes}",
        summary="Copies tensor_scale or, if that is null, finds what nvfp4_tensor_scale would.",
    )
    yield swizzler(ENCODE, _ROWS, _GROUPS, written("scales", NVFP4.scale, ()))


def _dequantize(code: DType, wide: DType) -> Iterator[Skeleton]:
    block, lanes = constants.block_threads, constants.access_bytes // wide.size
    yield Skeleton(
        "nvfp4_dequantize.cuh",
        "nvfp4::dequantize",
        (
            _BLOCKS,
            read("codes", BYTE, (_ROWS, _COLUMNS // 2)),
            read("scales", NVFP4.scale, (_ROWS, _GROUPS)),
            optional_scale("tensor_scale"),
            written("out", wide, (_ROWS, _COLUMNS)),
        ),
        Launch(block, block * lanes * constants.dequantize_passes // NVFP4.group),
    )


_HAND_WRITTEN = hand_written({ENCODE: _around_the_spec, "nvfp4_dequantize": _dequantize})


def _define(instance: TensorInstance, stem: str, prefix: str) -> list[Definition]:
    found = _HAND_WRITTEN.define(instance, stem, prefix)
    if not instance.spec.formula:
        return found
    dense, *_ = rows.FAMILY.define(Instance(instance.spec.formula, instance.dtype), stem, prefix)
    kernel = replace(dense.kernel, pattern=ENCODE, operation=ENCODE)
    return [replace(dense, kernel=kernel, summary=instance.spec.summary), *found]


FAMILY = replace(_HAND_WRITTEN, define=_define)
