"""`<op>_<dtype>(size_t n, inputs..., scalars..., output)`, and `_strided` with a layout after."""

from dataclasses import replace

from codegen.emit import loops
from codegen.emit.formula import parameter_names, uses_bounds, uses_table, write_formula
from codegen.kernel.names import Scope, camel_case
from codegen.kernel.record import Definition, Kernel, Launch, Parameter, Role
from codegen.kernel.structs import layout_parameter
from codegen.language.instance import Instance
from codegen.language.primitives import DIV, ROUNDED


def _stem(instance: Instance) -> str:
    """The kernel's name, short of the prefix and of `_sat` and `_strided`."""
    stem = f"{instance.spec.op}_{instance.dtype.name}"
    if instance.target:
        stem += f"_{instance.target.name}" + ("_scaled" if instance.spec.scalars else "")
    return stem


def _parameters(instance: Instance) -> tuple[Parameter, ...]:
    spec = instance.spec
    scalar_role = Role.DEVICE_SCALAR if instance.target else Role.SCALAR
    return (
        Parameter("n", Role.COUNT),
        *(Parameter(x.name, Role.INPUT, instance.operand_dtypes[x]) for x in spec.inputs),
        *(
            Parameter(scalar.name, scalar_role, instance.compute, spec.defaults.get(scalar.name))
            for scalar in spec.scalars
        ),
        Parameter("out", Role.OUTPUT, instance.output),
    )


def _is_identity(instance: Instance) -> bool:
    spec = instance.spec
    return instance.only_moves and not spec.scalars and spec.inputs == (spec.expression.result,)


def _loop(instance: Instance) -> tuple[str, str]:
    """The skeleton, and the header that has both its forms."""
    if uses_bounds(instance):
        return "cuspec::map_settled", "settle.cuh"
    if uses_table(instance):
        return "cuspec::map_by_table", "table.cuh"
    return "cuspec::map", "strided.cuh"


def _passes(instance: Instance, strided: bool) -> int:
    """Packs for each thread, as timed on an H200.

    More of them spread the cost of starting, and let loads overlap arithmetic. But memory alone is
    fastest with few.
    """
    sizes, output = [dtype.size for dtype in instance.input_dtypes], instance.output
    if uses_table(instance):
        return 4 if strided else 2
    if len(sizes) == 1 and sizes[0] < output.size:
        return 3 if strided else 2
    used = [call.primitive for call in instance.spec.expression.calls]
    is_emulated = any(x.is_minifloat and not x.cuda_header for x in (instance.dtype, output))
    is_heavy = (
        (is_emulated and not instance.is_copy)
        or instance.settled
        or any(x.ulps > ROUNDED or x is DIV for x in used)
    )
    if strided:
        keeps_size = sizes in ([], [output.size])
        return 8 if is_heavy else 2 if keeps_size else 6
    if len(sizes) > 1:
        return 1 + is_heavy + (output.size == sizes[0] == 1)
    return 6 if instance.settled else 4 if is_heavy else 2


def _launch(instance: Instance, strided: bool) -> Launch:
    lanes = loops.access_bytes // max(x.size for x in (*instance.input_dtypes, instance.output))
    one_pass, passes = loops.block * lanes, _passes(instance, strided)
    return Launch(loops.block, one_pass * passes, fewest_per_block=one_pass if passes > 1 else 0)


def _contiguous(instance: Instance, stem: str, prefix: str) -> Definition:
    spec = instance.spec
    is_second_form = instance.saturate and instance.target is not None
    kernel = Kernel(
        name=prefix + _stem(instance) + ("_sat" if is_second_form else ""),
        file=f"{stem}_{instance.dtype.name}.cu",
        op=spec.op,
        spec=spec.name,
        pattern="elementwise",
        dtype=instance.dtype,
        target=instance.target,
        saturate=instance.saturate,
        parameters=_parameters(instance),
        launch=_launch(instance, strided=False),
        settled=instance.settled,
    )
    if _is_identity(instance):
        formula, formula_type = None, f"cuspec::Identity<{instance.input_dtypes[0].cuda}>"
    else:
        formula = write_formula(instance, camel_case(prefix + _stem(instance)))
        formula_type = formula.name
    names = parameter_names(instance, Scope())
    scalars = ", ".join(("*" if instance.target else "") + names[x] for x in spec.scalars)
    loop, header = _loop(instance)
    return Definition(
        kernel=kernel,
        summary="" if is_second_form else spec.summary,
        formula=None if is_second_form else formula,
        names=("n", *names.values(), "out"),
        loop=loop + ("<cuspec::Overflow::saturate>" if instance.saturate else ""),
        arguments=("n", "out", f"{formula_type}{{{scalars}}}", *(names[x] for x in spec.inputs)),
        own_headers=frozenset({header, "exported.cuh"}),
    )


def _strided(instance: Instance, contiguous: Definition) -> Definition:
    kernel = contiguous.kernel
    layout = layout_parameter("layout", len(instance.spec.inputs) + 1)
    kernel = replace(
        kernel,
        name=f"{kernel.name}_strided",
        pattern="strided",
        parameters=(*kernel.parameters, layout),
        launch=_launch(instance, strided=True),
    )
    loop, header, arguments = contiguous.loop, _loop(instance)[1], contiguous.arguments[1:]
    if instance.is_copy and _is_identity(instance) and not instance.target:
        tile = loops.tile_edges[instance.dtype.size] ** 2
        threads = tile * instance.dtype.size // loops.access_bytes // loops.tile_passes
        kernel = replace(kernel, launch=Launch(threads, tile))
        loop, header, arguments = "cuspec::copy", "transpose.cuh", ("out", arguments[-1])
    names = (*contiguous.names, "layout")
    return Definition(
        kernel,
        "",
        None,
        names,
        loop,
        ("n", "layout", *arguments),
        frozenset({header, "exported.cuh"}),
    )


def elementwise_kernels(instance: Instance, stem: str, prefix: str) -> list[Definition]:
    contiguous = _contiguous(instance, stem, prefix)
    return [contiguous, _strided(instance, contiguous)]
