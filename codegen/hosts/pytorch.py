"""A package that pip builds: a binding on PyTorch's stable ABI, and its shape functions."""

import inspect
import json
import math
from collections.abc import Sequence
from pathlib import Path

from codegen.emit.rendering import HEADER_FOLDER, render
from codegen.formats import dtypes
from codegen.hosts import subset
from codegen.hosts.cpp import giving, render_plans
from codegen.hosts.tables import PythonTable
from codegen.hosts.whole_calls import WholeCall, distinct, library_name, plan_functions, sources_of
from codegen.kernel.record import Kernel, float_operands
from codegen.plans import model
from codegen.plans.signatures import REQUIRED, Argument, Kind
from codegen.tree.config import Config

_PACKAGE = f"{HEADER_FOLDER}/pytorch"
_RUNTIME = Path(__file__).parent.parent / "runtime"
# In a schema, and in C++. A list of one may be given as a number.
_TYPES = {
    Kind.INPUT: ("Tensor", "Array"),
    Kind.OUTPUT: ("Tensor", "Array"),
    Kind.REAL: ("float", "double"),
    Kind.INTEGER: ("int", "int64_t"),
    Kind.SWITCH: ("bool", "bool"),
    Kind.LIST: ("int[1]", "std::vector<int64_t>"),
    Kind.RESULT_SHAPE: ("int[]", "std::vector<int64_t>"),
    Kind.RESULT_TYPE: ("ScalarType", "ScalarType"),
}


def _default(x: Argument) -> str | None:
    """The default as a schema and Python both spell it. A schema cannot spell infinity."""
    if x.default is REQUIRED or (isinstance(x.default, float) and not math.isfinite(x.default)):
        return None
    if x.kind is Kind.REAL:
        return repr(float(x.default))
    if x.kind is Kind.INTEGER:
        return repr(int(x.default))
    return repr(list(x.default) if x.kind is Kind.LIST else None if x.default == "" else x.default)


def _parameters(arguments: Sequence[Argument], heads: Sequence[str]) -> list[str]:
    """Keyword-only from the first output on, or from a required argument after a default."""
    listed: list[str] = []
    for x, head in zip(arguments, heads, strict=True):
        default = _default(x)
        is_late = default is None and any("=" in earlier for earlier in listed)
        if "*" not in listed and (is_late or x.kind is Kind.OUTPUT):
            listed.append("*")
        listed.append(head if default is None else f"{head}={default}")
    return listed


def _overload(
    call: WholeCall, is_given_outputs: bool, backward: Kernel | None = None
) -> dict[str, object]:
    every = [x for x in call.arguments if x.kind is not Kind.FLAG and not x.is_moot]
    labels = distinct({x: x.label for x in every})
    wanted = call.into_outputs if is_given_outputs else set(every) - set(call.outputs)
    arguments = [x for x in every if x in wanted]
    written = [*call.outputs, *call.updated]

    def in_schema(x: Argument) -> str:
        mutation = f"(a{written.index(x)}!)" if x in written else ""
        return f"{_TYPES[x.kind][0]}{mutation}{'?' * (_default(x) == 'None')} {labels[x]}"

    def in_cpp(x: Argument) -> str:
        plain = _TYPES[x.kind][1]
        text = f"std::optional<{plain}>" if _default(x) == "None" else plain
        is_light = text in ("double", "int64_t", "bool", "ScalarType")
        return f"{text if is_light else f'const {text}&'} {call.variables[x]}"

    def for_shapes(x: Argument) -> str:
        if x not in arguments:
            return repr(x.default)
        return labels[x] if x.kind in (Kind.INTEGER, Kind.SWITCH) else f"_setting({labels[x]})"

    name = call.op + ".out" * is_given_outputs
    count = 0 if is_given_outputs else len(call.outputs)
    gives = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
    schema = f"{name}({', '.join(_parameters(arguments, list(map(in_schema, arguments))))})"
    several = f"std::tuple<{', '.join(['Array'] * count)}>"
    taken = [f'call.result("{x.name}")' for x in call.outputs[:count]]
    result = taken[0] if count == 1 else f"{{{', '.join(taken)}}}"
    tensors = ", ".join(f'"{x.name}": {labels[x]}' for x in arguments if x.is_tensor)
    scalars = [x for x in arguments if x.is_operand and x.kind in (Kind.REAL, Kind.INTEGER)]
    seed_names = {x.name for kernel in call.kernels for x in kernel.parameters if x.is_seed}
    seeds = [labels[x] for x in scalars if x.name in seed_names]
    *handing_over, planning = giving(call, arguments)
    return {
        "op": call.op,
        "stem": call.stem,
        "name": name,
        "summary": "" if is_given_outputs else call.summary,
        "schema": f"{schema} -> {gives}",
        "function": ("into_" if is_given_outputs else "new_") + call.op,
        "gives": {0: "void", 1: "Array"}.get(count, several),
        "parameters": list(map(in_cpp, arguments)),
        "statements": [
            *handing_over,
            *(f'call.require_no_capture("{x}");' for x in seeds),
            planning,
            f"return {result};" if count else "call.copy_back();",
        ],
        "outputs": [labels[x] for x in call.outputs],
        "tables": [labels[x] for x in call.updated],
        "scalars": [labels[x] for x in scalars],
        "seeds": seeds,
        "floats": ", ".join(map(json.dumps, float_operands(call.kernels, backward))),
        "gradient_of": call.kernels[0].gradient_of,
        "python_parameters": _parameters(arguments, [labels[x] for x in arguments]),
        "python_arguments": [
            f"_plans.of_{call.op}.op",
            f"_plans.{call.planner.plan.__name__}",
            f"{{{tensors}}}",
            *map(for_shapes, call.settings),
        ],
    }


def _python_plans(calls: Sequence[WholeCall]) -> str:
    functions = plan_functions(calls)
    return render(
        "pytorch/plans.py",
        constants=subset.constants_of(functions),
        sources=[x.source.rstrip() for x in functions],
        tables=[{"stem": call.stem, "text": PythonTable(call).text()} for call in calls],
    )


def render_pytorch(calls: Sequence[WholeCall], config: Config) -> dict[str, str]:
    backwards = {x.kernels[0].gradient_of: x.kernels[0] for x in calls}
    values = {
        "name": library_name(config),
        "package": _PACKAGE,
        "sources": sources_of(calls),
        "fresh": [_overload(call, False, backwards.get(call.op)) for call in calls],
        "into": [_overload(call, True) for call in calls if call.outputs],
        # PyTorch has no dtype for one fp6 or fp4 value to a byte.
        "dtypes": [
            (x, "torch_dtype" if x.kind is dtypes.Kind.SCALE else "aoti_torch_dtype")
            for x in dtypes.ALL
            if x.bits >= 8 or x is dtypes.BOOL
        ],
    }
    texts = {name: render(f"pytorch/{name}", **values) for name in ("pyproject.toml", "setup.py")}
    for name in ("__init__.py", "shapes.py", "hooks.py", "binding.cpp"):
        texts[f"{_PACKAGE}/{name}"] = render(f"pytorch/{name}", **values)
    texts[f"{_PACKAGE}/model.py"] = inspect.getsource(model)
    for name in ("autograd.py", "operators.py"):
        texts[f"{_PACKAGE}/{name}"] = (_RUNTIME / name).read_text(encoding="utf-8")
    texts[f"{_PACKAGE}/plans.py"] = _python_plans(calls)
    return render_plans(calls) | texts
