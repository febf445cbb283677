import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer

from codegen.cli import options
from codegen.cli.output import note_idle, print_json, print_table, print_wrapped
from codegen.errors import InputError
from codegen.formats import dtypes as formats
from codegen.kernel.record import Kernel, Parameter
from codegen.kernel.sizes import stored_shape_text
from codegen.kernel.stored import changed_fields, to_record
from codegen.toolchain.capabilities import FEATURES, Arch
from codegen.tree.config import Config, load_config
from codegen.tree.selection import Chosen, select_kernels

Group = Sequence[Chosen]  # of one op


def _kernels(group: Group) -> list[Kernel]:
    return [x.kernel for _, _, x in group]


def _parameter_json(parameter: Parameter) -> dict[str, object]:
    fields = changed_fields(parameter)
    forms: dict[str, Callable[[Any], object]] = {
        **dict.fromkeys(("dtype", "holds", "read_as", "value"), str),
        "struct": vars,
        "shape": stored_shape_text,
        "default": lambda x: x if math.isfinite(x) else repr(x),
    }
    return fields | {key: form(fields[key]) for key, form in forms.items() if key in fields}


def _written_out(kernel: Kernel) -> dict[str, object]:
    """The manifest's record, with its parameters, launch and tile as objects."""
    record = to_record(kernel) | {"parameters": list(map(_parameter_json, kernel.parameters))}
    launch = {key: record.pop(key) for key in vars(kernel.launch) if key in record}
    if kernel.launch.rule in ("split_rows", "tiles", "teams_for_pieces"):
        launch["splits_rows"] = True
    if kernel.launch.cluster:
        launch["in_clusters"] = True
    if kernel.tile:
        record["tile"] = {"rows": kernel.tile.rows, "columns": kernel.tile.columns}
    return record | {"launch": launch}


def _call(group: Group) -> str:
    """The op's signature in `codegen.load`, without `out` and `dtype`, which all ops share."""
    from codegen.runtime.interface import Interface

    kernels = sorted(_kernels(group), key=lambda kernel: kernel.name)
    signature = Interface(kernels).signature
    own = [x for x in signature.parameters.values() if x.name not in ("out", "dtype")]
    return f"{kernels[0].op}{signature.replace(parameters=own)}"


def _print_op(group: Group, config: Config) -> None:
    say = partial(print_wrapped, hanging=4)
    say(_call(group), 0)
    say(group[0][1].spec.summary, 2)
    by_promise: dict[str, dict[str, None]] = defaultdict(dict)
    for _, instance, _ in group:
        by_promise[str(instance.promise)][instance.dtype.name] = None
    print("\nPromise")
    for promise, names in by_promise.items():
        say(f"{' '.join(names)}: {promise}", 2)
    by_form = defaultdict(list)
    for kernel in _kernels(group):
        name = kernel.name.removeprefix(config.prefix + kernel.op)
        for dtype in filter(None, (kernel.dtype, kernel.target)):
            name = name.replace(f"_{dtype.name}", "_*", 1)
        by_form[config.prefix + kernel.op + name].append(kernel)
    print("\nKernels")
    for form, kernels in by_form.items():
        shown = next((x for x in kernels if x.dtype is formats.BF16), kernels[0])
        firsts = formats.names(tuple(dict.fromkeys(x.dtype for x in kernels)))
        seconds = formats.names(tuple(dict.fromkeys(x.target for x in kernels if x.target)))
        say(f"{form} for {firsts}" + (seconds and f"; the second is one of {seconds}"), 2)
        say(f"{shown.name}({shown.signature}), in {shown.file}", 4)


def _list_ops(config: Config, in_full: bool, as_json: bool) -> None:
    by_op: dict[str, list[Chosen]] = defaultdict(list)
    for chosen in select_kernels(config):
        by_op[chosen[1].spec.op].append(chosen)
    if as_json:
        print_json(
            {
                op: {
                    "summary": group[0][1].spec.summary,
                    "bounds": {x.dtype.name: str(x.promise) for _, x, _ in group},
                    "kernels": list(map(_written_out, _kernels(group))),
                }
                for op, group in by_op.items()
            }
        )
    elif in_full:
        _print_op(next(iter(by_op.values())), config)
    else:
        width = min(max(map(len, by_op)), 24) + 2
        for op, group in by_op.items():
            summary = group[0][1].spec.summary or "(no docstring)"
            print_wrapped(f"{op:{width - 2}}  {summary}", hanging=width)
        print("\n`cuspec list OP` gives an op's signature, dtypes, promise and kernels.")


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
    op: Annotated[str | None, typer.Argument(metavar="[OP]", help="Show this one in full.")] = None,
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
    """Show the ops and what they do, or all about one."""
    if op and (ops or arch):
        raise InputError("name an op, or give --ops or --arch, but not both")
    if arch:
        note_idle("with --arch", specs=specs, ops=ops, dtypes=dtypes, config=config_file)
        _list_capabilities(Arch.parse(arch), toolkit, as_json)
        return
    note_idle("without --arch", toolkit=toolkit)
    config = load_config(config_file, specs=specs, ops=[op] if op else ops, dtypes=dtypes)
    if op and len(config.ops or ()) > 1:
        raise InputError("name one op; --ops takes several")
    if op or ops:  # which shows the kernels that `kernels` could add, too
        config = replace(config, kernels=None)
    _list_ops(config, bool(op), as_json)
