"""The plans and tables in C++, which the C functions and the PyTorch binding both run."""

from collections.abc import Sequence

from codegen.emit.rendering import HEADER_FOLDER, render
from codegen.hosts.dialects import Cpp
from codegen.hosts.tables import CppTable
from codegen.hosts.translation import translate_all
from codegen.hosts.whole_calls import WholeCall, most_strided, plan_functions
from codegen.plans.signatures import Argument, Kind


def giving(call: WholeCall, arguments: Sequence[Argument]) -> list[str]:
    """The statements that hand a function's arguments to its `call`, and run the plan."""
    lines = [
        f'call.{"give" if x.is_tensor else "set_scalar"}("{x.name}", {call.variables[x]});'
        for x in arguments
        if not x.is_setting
    ]

    def setting(x: Argument) -> str:
        name = call.variables[x]
        if x not in arguments:
            return "{}"
        if x.kind is Kind.RESULT_TYPE:
            return f"call.result_type({name})"
        return f"call.list({name})" if x.kind in (Kind.LIST, Kind.RESULT_SHAPE) else name

    settings = ", ".join(["call", *map(setting, call.settings)])
    return [*lines, f"plans::{call.planner.plan.__name__}({settings});"]


def render_plans(calls: Sequence[WholeCall]) -> dict[str, str]:
    functions = translate_all(plan_functions(calls), Cpp())
    tables = [
        {"stem": x.stem, "kernels": [y.name for y in x.kernels], "text": CppTable(x).text()}
        for x in calls
    ]
    texts = {
        "plans.h": render("plans.h", functions=functions, most_strided=most_strided(calls)),
        "plan_tables.h": render("plan_tables.h", tables=tables),
    }
    return {f"{HEADER_FOLDER}/{name}": text for name, text in texts.items()}
