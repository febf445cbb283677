"""Parameter lists and launch rules of the reductions and the other tensor ops."""

from dataclasses import dataclass, replace

from codegen.dtypes import BOOL, BY_NAME, F16, F32, DType
from codegen.emit import loops
from codegen.emit.formula import Formula, write_reduction
from codegen.kernel.names import camel_case
from codegen.kernel.record import Definition, Kernel, Launch, Parameter, Role, Tile
from codegen.kernel.structs import layout_parameter, output_type_parameter, sweep_parameter
from codegen.language.reduction import ReductionInstance
from codegen.language.tensor import TensorInstance

_I32, _I64, _U8 = (BY_NAME[name] for name in ("i32", "i64", "u8"))
_SORTING = (
    f"This sorts each run of {loops.sort_run} columns by itself, so a wider row is not yet sorted. "
    f"Follow it with argsort_merge for run = {loops.sort_run}, {2 * loops.sort_run} and so on "
    "while run < columns; each pass reads `runs` and writes `out`, and the two then change places."
)


@dataclass(frozen=True)
class _Skeleton:
    pattern: str
    header: str
    body: str  # takes the kernel's parameters in their order
    parameters: str  # after n; `_parameter` knows each name
    launch: Launch
    choices: tuple[str, ...] = ()  # the body's first template arguments
    suffix: str = ""
    tile: Tile | None = None
    resident_blocks: int | None = None  # on a multiprocessor, which sets ptxas's register budget
    summary: str | None = None  # in place of the spec's, for an op's further kernels
    usage: str = ""
    tables: DType | None = None  # of cos and sin, where that is not the op's own


def _code_format(instance: TensorInstance | ReductionInstance) -> DType:
    assert isinstance(instance, TensorInstance) and instance.target
    return min(instance.dtype, instance.target, key=lambda dtype: dtype.bits)


def _parameter(
    name: str, instance: TensorInstance | ReductionInstance, skeleton: _Skeleton
) -> Parameter:
    is_sort = skeleton.header == "sort.cuh"
    output = instance.output if isinstance(instance, ReductionInstance) else instance.dtype
    target = instance.target if isinstance(instance, TensorInstance) else None
    mx_role = Role.OUTPUT if skeleton.pattern == "mx_quantize" else Role.INPUT
    match name:
        case "cos" | "sin":
            return Parameter(name, Role.INPUT, skeleton.tables or instance.dtype)
        case "x" | "weight" | "bias" | "source" | "a" | "b" | "weights":
            return Parameter(name, Role.INPUT, instance.dtype)
        case "indices" | "runs" | "offsets":
            return Parameter(name, Role.INPUT, _I64)
        case "routing":
            return Parameter(name, Role.INPUT, F32)
        case "scale_a" | "scale_b" | "scale_x" | "scale_weights":
            return Parameter(name, Role.DEVICE_SCALAR, F32)
        case "codes":
            code = _code_format(instance)
            return Parameter(name, mx_role, _U8 if code.bits == 4 else code)
        case "scales":
            return Parameter(name, mx_role, _U8)
        case "out_type":
            return output_type_parameter(name)
        case "out" if skeleton.tile:
            return Parameter(name, Role.OUTPUT)
        case "out":
            return Parameter(name, Role.OUTPUT, _I64 if is_sort else target or output)
        case "eps":
            return Parameter(name, Role.SCALAR, instance.compute)
        case "descending" | "align_corners" | "round_up" | "transposed":
            return Parameter(name, Role.SCALAR, BOOL)
        case "error":
            return Parameter(name, Role.WORKSPACE, _I32)
        case "workspace":
            return Parameter(name, Role.WORKSPACE)
        case "kept" | "reduced" | "layout":
            return layout_parameter(name, 2 if name == "layout" else 1)
        case "down" | "across":
            return sweep_parameter(name)
    return Parameter(name, Role.COUNT)


def _product(op: str, header: str, parameters: str, tile: Tile) -> _Skeleton:
    parts, resident = loops.product_tiles[tile.rows, tile.columns]
    launch = Launch(tile.columns * parts, tile.rows * tile.columns, "columns", splits_rows=True)
    choices = (f"cuspec::Tile<{tile.rows}, {tile.columns}, {parts}>",)
    parameters = f"columns depth {parameters}"
    return _Skeleton(
        op, header, op, parameters, launch, choices, tile=tile, resident_blocks=resident
    )


def _product_skeletons(op: str, dtype: DType) -> list[_Skeleton]:
    # Without tensor cores a tile is made 16 rows at a time, so a tall one gains nothing.
    tile = Tile(32, 128) if dtype is F32 else Tile(128, 256)
    if op == "matmul":
        parameters = "batch splits a b transposed scale_a scale_b out out_type workspace layout"
        return [_product(op, "matmul.cuh", parameters, tile)]
    if op == "grouped_matmul":
        parameters = "experts x weights transposed offsets routing scale_x scale_weights"
        return [_product(op, "matmul.cuh", f"{parameters} out out_type", tile)]
    parameters = "splits x codes scales out out_type workspace"
    # The wider one suits Hopper's own tensor cores, which only bf16 uses.
    medium = Tile(64, 128 if dtype is F16 else 256)
    short = [
        replace(
            _product(op, "mx_linear.cuh", parameters, x),
            suffix=suffix,
            summary=f"The form of {op} that is fastest for up to {x.rows} rows.",
        )
        for suffix, x in {"_decode": Tile(16, 32), "_medium": medium}.items()
    ]
    return [*short, _product(op, "mx_linear.cuh", parameters, Tile(128, 256))]


def _skeletons(instance: TensorInstance) -> list[_Skeleton]:
    op, widest = instance.spec.op, max(x.size for x in (instance.dtype, instance.target) if x)
    block, lanes = loops.block, loops.access_bytes // widest
    per_pack = Launch(block, block * lanes)
    per_bundle = Launch(block, block * loops.bundle_planes * 2)
    flag = {True: ("true",), False: ("false",)}
    match op:
        case "softmax" | "log_softmax" | "rms_norm" | "layer_norm":
            own = {"rms_norm": "weight eps", "layer_norm": "weight bias eps"}.get(op, "")
            launch = Launch(block, block * min(loops.row_depth * lanes, 32), row_length="columns")
            return [_Skeleton(op, "rows.cuh", op, f"columns x {own} out", launch)]
        case "rope" | "rope_interleaved":
            parameters = "half x cos sin out layout"
            plain = _Skeleton(op, "rotary.cuh", "rotate", parameters, per_pack, flag[op != "rope"])
            summary = f"The form of {op} whose tables are f32, in which an angle keeps its bits."
            launch = Launch(block, block * loops.access_bytes // F32.size)
            finer = replace(plain, tables=F32, launch=launch, summary=summary)
            return [plain, finer] if widest < F32.size else [plain]
        case "index_select" | "gather":
            parameters = "size picks inner x indices out error"
            each = loops.gather_passes if op == "gather" else loops.select_passes * lanes
            launch = Launch(block, block * each)
            return [_Skeleton(op, "indexing.cuh", "pick", parameters, launch, flag[op == "gather"])]
        case "scatter" | "scatter_add" | "index_add":
            parameters = "size picks inner x indices source out error"
            if op == "index_add":
                return [_Skeleton(op, "index_add.cuh", op, parameters, Launch(block, 4096))]
            return [_Skeleton(op, "indexing.cuh", op, parameters, Launch(block, 2048))]
        case "argsort":
            first = Launch(block, loops.sort_run, "columns", splits_rows=True)
            merge = Launch(block, block, "columns", splits_rows=True)
            merging = "columns run x runs descending out"
            second = _Skeleton("argsort_merge", "sort.cuh", "argsort_merge", merging, merge)
            return [
                _Skeleton(op, "sort.cuh", op, "columns x descending out", first, usage=_SORTING),
                replace(second, suffix="_merge", summary=""),
            ]
        case "conv1d" | "conv2d" | "conv_transpose1d" | "conv_transpose2d":
            parameters = f"in_channels out_channels x weight out {'down' * ('2d' in op)} across"
            launch = Launch(block, block * loops.conv_channels)
            return [
                _Skeleton(op, "window.cuh", "convolve", parameters, launch, flag["transpose" in op])
            ]
        case "im2col" | "max_pool2d" | "avg_pool2d":
            body = {"max_pool2d": "max_pool", "avg_pool2d": "average_pool"}.get(op, op)
            launch = Launch(block, per_bundle.elements_per_block * (4 if op == "im2col" else 1))
            return [_Skeleton(op, "window.cuh", body, "x out down across", launch)]
        case "upsample_nearest2d" | "upsample_bilinear2d":
            parameters = (
                f"height width out_height out_width x {'align_corners' * ('bilinear' in op)} out"
            )
            return [_Skeleton(op, "window.cuh", op.removesuffix("2d"), parameters, per_bundle)]
        case "mx_quantize" | "mx_dequantize":
            parameters = "x round_up codes scales" if op == "mx_quantize" else "codes scales out"
            passes = loops.quantize_passes if op == "mx_quantize" else loops.dequantize_passes
            launch = Launch(block, block * lanes * passes // loops.mx_block)
            code = (_code_format(instance).cuda,)
            return [_Skeleton(op, "mx.cuh", op.replace("_", "::"), parameters, launch, code)]
        case "matmul" | "grouped_matmul" | "mx_linear":
            return _product_skeletons(op, instance.dtype)
    raise NotImplementedError(f"{op} has no skeleton")


def _kernel(
    instance: TensorInstance | ReductionInstance,
    skeleton: _Skeleton,
    stem: str,
    prefix: str,
    formula: Formula | None = None,
) -> Definition:
    spec, names = instance.spec, ("n", *skeleton.parameters.split())
    target = instance.target if isinstance(instance, TensorInstance) else None
    dtypes = "_".join(dtype.name for dtype in (instance.dtype, target) if dtype)
    tables = f"_{skeleton.tables}_tables" if skeleton.tables else ""
    kernel = Kernel(
        name=f"{prefix}{spec.op}{skeleton.suffix}_{dtypes}{tables}",
        file=f"{stem}_{instance.dtype.name}.cu",
        op=spec.op,
        spec=spec.name,
        pattern=skeleton.pattern,
        dtype=instance.dtype,
        target=target,
        saturate=instance.saturate,
        parameters=tuple(_parameter(name, instance, skeleton) for name in names),
        launch=skeleton.launch,
        tile=skeleton.tile,
    )
    choices = (*skeleton.choices, *(["cuspec::Overflow::saturate"] if instance.saturate else []))
    # Told that four blocks share a multiprocessor, ptxas spends its 64 registers on keeping loads
    # in flight. Left alone it aims for more blocks, and is a tenth slower. f64 needs more than 64.
    is_tuned = skeleton.header in ("rows.cuh", "reduce.cuh") and instance.compute.size < 8
    bounds = (skeleton.launch.block, 4 if is_tuned else skeleton.resident_blocks)
    return Definition(
        kernel=kernel,
        summary=spec.summary if skeleton.summary is None else skeleton.summary,
        formula=formula,
        names=names,
        loop=f"cuspec::{skeleton.body}" + (f"<{', '.join(choices)}>" if choices else ""),
        arguments=names,
        own_headers=frozenset({skeleton.header, "exported.cuh"}),
        usage=skeleton.usage,
        attributes=f"__launch_bounds__({', '.join(str(x) for x in bounds if x)}) ",
    )


def tensor_kernels(instance: TensorInstance, stem: str, prefix: str) -> list[Definition]:
    return [_kernel(instance, skeleton, stem, prefix) for skeleton in _skeletons(instance)]


def reduction_kernels(instance: ReductionInstance, stem: str, prefix: str) -> list[Definition]:
    spec = instance.spec
    formula = write_reduction(instance, camel_case(f"{prefix}{spec.op}_{instance.dtype.name}"))
    skeleton = _Skeleton(
        "nonempty_reduction" if spec.needs_elements else "reduction",
        "reduce.cuh",
        "reduce",
        "count x out workspace kept reduced",
        Launch(loops.block, 8192, "count", splits_rows=True, most_blocks=2048),
        (f"cuspec::{'Search' if spec.is_search else 'Fold'}<{formula.name}>",),
    )
    return [_kernel(instance, skeleton, stem, prefix, formula)]
