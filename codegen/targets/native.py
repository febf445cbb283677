"""cuspec's own kernels: `<op>_<dtype>(size_t n, inputs..., scalars..., output)`."""

from codegen.emit import loops
from codegen.emit.formula import parameter_names, uses_table, write_formula
from codegen.emit.kernel import Entry, Kernel, Launch, Parameter, Role
from codegen.emit.names import Scope
from codegen.emit.text import camel_case
from codegen.spec.expression import Operand
from codegen.spec.instance import Instance


def _stem(instance: Instance) -> str:
    """The kernel's name, short of the prefix and of `_sat`."""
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


def _launch(instance: Instance) -> Launch:
    widest = max(dtype.size for dtype in (*instance.input_dtypes, instance.output))
    depth = loops.table_depth if uses_table(instance) else loops.map_depth
    return Launch(loops.block, loops.block * depth * loops.access_bytes // widest)


def build_kernel(instance: Instance, family: str, prefix: str) -> Kernel:
    spec = instance.spec
    is_second_form = instance.saturate and instance.target is not None
    entry = Entry(
        name=prefix + _stem(instance) + ("_sat" if is_second_form else ""),
        file=f"{family}_{instance.dtype.name}.cu",
        op=spec.op,
        spec=spec.name,
        dtype=instance.dtype,
        target=instance.target,
        saturate=instance.saturate,
        parameters=_parameters(instance),
        launch=_launch(instance),
    )
    names = parameter_names(instance, Scope())
    spelled = ["n", *names.values(), "out"]

    is_identity = (
        instance.only_moves and len(names) == 1 and isinstance(spec.expression.result, Operand)
    )
    if is_identity:
        formula, formula_type = None, f"cuspec::Identity<{instance.input_dtypes[0].cuda}>"
    else:
        formula = write_formula(instance, camel_case(prefix + _stem(instance)))
        formula_type = formula.name
    scalars = (("*" if instance.target else "") + names[scalar] for scalar in spec.scalars)
    loop = "cuspec::map_by_table" if uses_table(instance) else "cuspec::map"

    dtype_headers = {dtype.header for dtype in entry.dtypes(*Role) if dtype.header}
    return Kernel(
        entry=entry,
        summary="" if is_second_form else spec.summary,
        formula=None if is_second_form else formula,
        parameters=tuple(
            f"{parameter.type()} {name}"
            for parameter, name in zip(entry.parameters, spelled, strict=True)
        ),
        loop=loop + ("<cuspec::Overflow::saturate>" if instance.saturate else ""),
        arguments=(
            "n",
            "out",
            f"{formula_type}{{{', '.join(scalars)}}}",
            *(names[operand] for operand in spec.inputs),
        ),
        headers=frozenset(
            {"elementwise.cuh", *dtype_headers, *(formula.headers if formula else ())}
        ),
    )
