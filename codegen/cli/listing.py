import re
from collections import defaultdict
from typing import Annotated

import typer

from codegen import dtypes as formats
from codegen.capabilities import FEATURES, Arch
from codegen.cli import options
from codegen.cli.output import print_json, print_table
from codegen.config import Config, load_config
from codegen.errors import InputError
from codegen.language.declaration import Declaration, Formula
from codegen.language.kinds import AnyInstance
from codegen.tree.selection import select_instances


def _title(spec: Declaration) -> str:
    if not isinstance(spec, Formula):
        return spec.op
    return f"{spec.op}({', '.join(operand.name for operand in (*spec.inputs, *spec.scalars))})"


def _list_ops(config: Config, as_json: bool) -> None:
    by_op: dict[str, list[AnyInstance]] = defaultdict(list)
    for _, instance in select_instances(config):
        by_op[instance.spec.op].append(instance)
    if as_json:
        print_json(
            {
                op: {
                    "summary": group[0].spec.summary,
                    "bounds": {instance.dtype.name: str(instance.promise) for instance in group},
                }
                for op, group in by_op.items()
            }
        )
        return
    rows = []
    for group in by_op.values():
        title = _title(group[0].spec)
        by_bound: dict[str, dict[str, None]] = defaultdict(dict)
        for instance in group:
            by_bound[str(instance.promise)][instance.dtype.name] = None
        for bound, names in by_bound.items():
            rows.append([title, bound, " ".join(names)])
            title = ""
    print_table(["op", "error bound", "dtypes"], rows)


def _list_capabilities(arch: Arch, toolkit: str | None, as_json: bool) -> None:
    match = re.fullmatch(r"(\d+)\.(\d+)(\.\d+)?", toolkit or "99.0")
    if not match:
        raise InputError(f"--toolkit takes a version such as 12.9 here, not '{toolkit}'")
    version = (int(match[1]), int(match[2]))

    def support(feature: str | None) -> str:
        return "native" if not feature or FEATURES[feature].is_native(arch, version) else "emulated"

    by_dtype = {
        x.name: "emulated" if x.is_never_native else support(x.feature) for x in formats.ALL
    }
    by_feature = {name: support(name) for name in FEATURES}
    if as_json:
        print_json(
            {"arch": str(arch), "toolkit": toolkit, "dtypes": by_dtype, "features": by_feature}
        )
        return
    print_table(["dtype", f"on {arch}"], by_dtype.items())
    print()
    rows = ([x.name, by_feature[x.name], x.requirement, x.description] for x in FEATURES.values())
    print_table(["feature", f"on {arch}", "native from", ""], rows)


def list_(
    specs: options.Specs = None,
    ops: options.Ops = None,
    dtypes: options.DTypes = None,
    arch: Annotated[
        str | None, typer.Option(help="Show what is native on this GPU instead.")
    ] = None,
    toolkit: Annotated[str | None, typer.Option(help="With this CUDA, if not the newest.")] = None,
    config_file: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Show the ops, with their dtypes and error bounds."""
    if arch:
        _list_capabilities(Arch.parse(arch), toolkit, as_json)
    else:
        _list_ops(load_config(config_file, specs=specs, ops=ops, dtypes=dtypes), as_json)
