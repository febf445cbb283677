"""`ops.rs`: the whole calls as one Rust file with no dependency."""

from collections.abc import Sequence

from codegen.emit.rendering import HEADER_FOLDER, render
from codegen.formats import dtypes
from codegen.hosts.dialects import Rust
from codegen.hosts.tables import RustTable
from codegen.hosts.translation import translate_all
from codegen.hosts.whole_calls import WholeCall, most_strided, plan_functions
from codegen.kernel.names import camel_case
from codegen.plans.signatures import Argument, Kind
from codegen.tree.config import Config

_KEYWORDS = """
    abstract as async await become box dyn final fn gen impl in let loop macro match mod move mut
    override priv pub ref trait type typeof unsafe unsized use where yield
""".split()  # noqa: SIM905
_TYPES = {Kind.REAL: "f64", Kind.INTEGER: "i64", Kind.SWITCH: "bool", Kind.LIST: "&[i64]"}
_ABSENT = {Kind.RESULT_TYPE: '""', Kind.RESULT_SHAPE: "Default::default()"}


def _identifier(name: str) -> str:
    if name in ("self", "Self", "crate", "super"):  # which cannot be raw
        return f"{name}_"
    return f"r#{name}" if name in _KEYWORDS else name


def _function(call: WholeCall) -> dict[str, object]:
    names = {x: _identifier(name) for x, name in call.variables.items()}

    def type_of(x: Argument) -> str:
        return _TYPES.get(x.kind, "Option<&Tensor>" if x.default is None else "&Tensor")

    def giving(x: Argument) -> str:
        if x.is_tensor:
            given = names[x] if x.default is None else f"Some({names[x]})"
            return f'call.give("{x.name}", {given})?;'
        setter = "set_real" if x.kind is Kind.REAL else "set_integer"
        return f'call.{setter}("{x.name}", {names[x]});'

    def setting(x: Argument) -> str:
        given = f"plans::list({names[x]})?" if x.kind is Kind.LIST else names[x]
        return _ABSENT.get(x.kind, given)

    settings = ", ".join(["call", *map(setting, call.settings)])
    return {
        "op": call.op,
        "stem": call.stem,
        "name": _identifier(call.op),
        "description": call.description("`None`"),
        "parameters": [f"{names[x]}: {type_of(x)}" for x in call.into_outputs],
        "statements": [
            *(giving(x) for x in call.into_outputs if not x.is_setting),
            f"plans::{call.planner.plan.__name__}({settings})",
        ],
    }


def render_rust(calls: Sequence[WholeCall], config: Config) -> dict[str, str]:
    text = render(
        "ops.rs",
        interface=render("interface.rs"),
        support="\n".join(map(render, ("plan_values.rs", "plan_call.rs"))),
        dtypes=[(camel_case(x.name), x.name, x.size) for x in dtypes.ALL],
        functions=list(map(_function, calls)),
        most_strided=most_strided(calls),
        plans=translate_all(plan_functions(calls), Rust()),
        tables=[{"stem": call.stem, "text": RustTable(call).text()} for call in calls],
    )
    return {f"{HEADER_FOLDER}/ops.rs": text}
