"""Parameter lists and launch rules of the reductions and the other tensor ops."""

from dataclasses import dataclass

from codegen.dtypes import BOOL, BY_NAME
from codegen.emit import loops
from codegen.emit.formula import Formula, write_reduction
from codegen.emit.kernel import Entry, Kernel, Launch, Parameter, Role
from codegen.emit.structs import layout_parameter, sweep_parameter
from codegen.emit.text import camel_case
from codegen.spec.reduction import ReductionInstance
from codegen.spec.tensor import TensorInstance

_I32, _I64 = BY_NAME["i32"], BY_NAME["i64"]


@dataclass(frozen=True)
class _Skeleton:
    pattern: str
    header: str
    body: str  # takes the kernel's parameters in their order
    parameters: str  # after n; `_parameter` knows each name
    launch: Launch
    choices: tuple[str, ...] = ()  # the body's first template arguments
    suffix: str = ""


def _parameter(
    name: str, instance: TensorInstance | ReductionInstance, skeleton: _Skeleton
) -> Parameter:
    is_sort = skeleton.header == "sort.cuh"
    output = instance.output if isinstance(instance, ReductionInstance) else instance.dtype
    match name:
        case "x" | "weight" | "bias" | "cos" | "sin" | "source":
            return Parameter(name, Role.INPUT, instance.dtype)
        case "indices" | "runs":
            return Parameter(name, Role.INPUT, _I64)
        case "out":
            return Parameter(name, Role.OUTPUT, _I64 if is_sort else output)
        case "eps":
            return Parameter(name, Role.SCALAR, instance.compute)
        case "descending" | "align_corners":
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


def _skeletons(op: str, element_bytes: int) -> list[_Skeleton]:
    block, lanes = loops.block, loops.access_bytes // element_bytes
    per_element, per_pack = Launch(block, block), Launch(block, block * lanes)
    flag = {True: ("true",), False: ("false",)}
    match op:
        case "softmax" | "log_softmax" | "rms_norm" | "layer_norm":
            own = {"rms_norm": "weight eps", "layer_norm": "weight bias eps"}.get(op, "")
            launch = Launch(block, block * min(loops.row_depth * lanes, 32), row_length="columns")
            return [_Skeleton(op, "rows.cuh", op, f"columns x {own} out", launch)]
        case "rope" | "rope_interleaved":
            parameters = "half x cos sin out layout"
            return [_Skeleton(op, "rotary.cuh", "rotate", parameters, per_pack, flag[op != "rope"])]
        case "index_select" | "gather":
            parameters = "size picks inner x indices out error"
            launch = Launch(block, block * (2 if op == "gather" else lanes))
            return [_Skeleton(op, "indexing.cuh", "pick", parameters, launch, flag[op == "gather"])]
        case "scatter" | "scatter_add" | "index_add":
            parameters = "size picks inner x indices source out error"
            body, choices = (
                ("scatter", ()) if op == "scatter" else ("add_at", flag[op != "index_add"])
            )
            return [_Skeleton(op, "indexing.cuh", body, parameters, Launch(block, 2048), choices)]
        case "argsort":
            first = Launch(block, loops.sort_run, "columns", splits_rows=True)
            merge = Launch(block, block, "columns", splits_rows=True)
            merging = "columns run x runs descending out"
            return [
                _Skeleton(op, "sort.cuh", op, "columns x descending out", first),
                _Skeleton(
                    "argsort_merge", "sort.cuh", "argsort_merge", merging, merge, suffix="_merge"
                ),
            ]
        case "conv1d" | "conv2d" | "conv_transpose1d" | "conv_transpose2d":
            parameters = f"in_channels out_channels x weight out {'down' * ('2d' in op)} across"
            launch = Launch(block, block * loops.conv_channels)
            return [
                _Skeleton(op, "window.cuh", "convolve", parameters, launch, flag["transpose" in op])
            ]
        case "im2col" | "max_pool2d" | "avg_pool2d":
            body = {"max_pool2d": "max_pool", "avg_pool2d": "average_pool"}.get(op, op)
            launch = Launch(block, block * 8) if op == "im2col" else per_element
            return [_Skeleton(op, "window.cuh", body, "x out down across", launch)]
        case "upsample_nearest2d" | "upsample_bilinear2d":
            parameters = (
                f"height width out_height out_width x {'align_corners' * ('bilinear' in op)} out"
            )
            return [
                _Skeleton(
                    op, "window.cuh", op.removesuffix("2d"), parameters, Launch(block, block * 4)
                )
            ]
    raise NotImplementedError(f"{op} has no skeleton")


def _kernel(
    instance: TensorInstance | ReductionInstance,
    skeleton: _Skeleton,
    family: str,
    prefix: str,
    formula: Formula | None = None,
) -> Kernel:
    spec, names = instance.spec, ("n", *skeleton.parameters.split())
    entry = Entry(
        name=f"{prefix}{spec.op}{skeleton.suffix}_{instance.dtype.name}",
        file=f"{family}_{instance.dtype.name}.cu",
        op=spec.op,
        spec=spec.name,
        pattern=skeleton.pattern,
        dtype=instance.dtype,
        target=None,
        saturate=instance.saturate,
        parameters=tuple(_parameter(name, instance, skeleton) for name in names),
        launch=skeleton.launch,
    )
    choices = (*skeleton.choices, *(["cuspec::Overflow::saturate"] if instance.saturate else []))
    # Told that four blocks share a multiprocessor, ptxas spends its 64 registers on keeping loads
    # in flight. Left alone it aims for more blocks, and is a tenth slower. f64 needs more than 64.
    is_tuned = skeleton.header in ("rows.cuh", "reduce.cuh") and instance.compute.size < 8
    resident = ", 4" if is_tuned else ""
    return Kernel(
        entry=entry,
        summary="" if skeleton.suffix else spec.summary,
        formula=formula,
        names=names,
        loop=f"cuspec::{skeleton.body}" + (f"<{', '.join(choices)}>" if choices else ""),
        arguments=names,
        own_headers=frozenset({skeleton.header}),
        attributes=f"__launch_bounds__({skeleton.launch.block}{resident}) ",
    )


def tensor_kernels(instance: TensorInstance, family: str, prefix: str) -> list[Kernel]:
    skeletons = _skeletons(instance.spec.op, instance.dtype.size)
    return [_kernel(instance, skeleton, family, prefix) for skeleton in skeletons]


def reduction_kernels(instance: ReductionInstance, family: str, prefix: str) -> list[Kernel]:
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
    return [_kernel(instance, skeleton, family, prefix, formula)]
