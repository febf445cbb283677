"""`<op>_<dtype>(size_t n, inputs..., scalars..., output)`, and `_strided` with a layout after."""

from dataclasses import replace

from codegen.emit import loops
from codegen.emit.formula import parameter_names, uses_table, write_formula
from codegen.emit.kernel import Entry, Kernel, Launch, Parameter, Role
from codegen.emit.names import Scope
from codegen.emit.structs import layout_parameter
from codegen.emit.text import camel_case
from codegen.spec.instance import Instance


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


def _contiguous(instance: Instance, family: str, prefix: str) -> Kernel:
    spec = instance.spec
    is_second_form = instance.saturate and instance.target is not None
    lanes = loops.access_bytes // max(x.size for x in (*instance.input_dtypes, instance.output))
    passes = loops.table_passes if uses_table(instance) else 1
    entry = Entry(
        name=prefix + _stem(instance) + ("_sat" if is_second_form else ""),
        file=f"{family}_{instance.dtype.name}.cu",
        op=spec.op,
        spec=spec.name,
        pattern="elementwise",
        dtype=instance.dtype,
        target=instance.target,
        saturate=instance.saturate,
        parameters=_parameters(instance),
        launch=Launch(loops.block, loops.block * passes * lanes),
    )
    if _is_identity(instance):
        formula, formula_type = None, f"cuspec::Identity<{instance.input_dtypes[0].cuda}>"
    else:
        formula = write_formula(instance, camel_case(prefix + _stem(instance)))
        formula_type = formula.name
    names = parameter_names(instance, Scope())
    scalars = ", ".join(("*" if instance.target else "") + names[x] for x in spec.scalars)
    loop = "cuspec::map_by_table" if uses_table(instance) else "cuspec::map"
    return Kernel(
        entry=entry,
        summary="" if is_second_form else spec.summary,
        formula=None if is_second_form else formula,
        names=("n", *names.values(), "out"),
        loop=loop + ("<cuspec::Overflow::saturate>" if instance.saturate else ""),
        arguments=("n", "out", f"{formula_type}{{{scalars}}}", *(names[x] for x in spec.inputs)),
        own_headers=frozenset({"elementwise.cuh"}),
    )


def _strided(instance: Instance, contiguous: Kernel) -> Kernel:
    entry = contiguous.entry
    layout = layout_parameter("layout", len(instance.spec.inputs) + 1)
    passes = 1 if uses_table(instance) else loops.strided_passes
    entry = replace(
        entry,
        name=f"{entry.name}_strided",
        pattern="strided",
        parameters=(*entry.parameters, layout),
        launch=Launch(loops.block, entry.launch.elements_per_block * passes),
    )
    loop, header, arguments = contiguous.loop, "strided.cuh", contiguous.arguments[1:]
    if instance.is_copy and _is_identity(instance) and not instance.target:
        tile = loops.tile_edges[instance.dtype.size] ** 2
        threads = tile * instance.dtype.size // loops.access_bytes // loops.tile_passes
        entry = replace(entry, launch=Launch(threads, tile))
        loop, header, arguments = "cuspec::copy", "transpose.cuh", ("out", arguments[-1])
    names = (*contiguous.names, "layout")
    return Kernel(entry, "", None, names, loop, ("n", "layout", *arguments), frozenset({header}))


def elementwise_kernels(instance: Instance, family: str, prefix: str) -> list[Kernel]:
    contiguous = _contiguous(instance, family, prefix)
    return [contiguous, _strided(instance, contiguous)]
