"""Raises manifests of formats 1 and 2 to format 3. No other module knows the older formats."""

import re

from codegen import families
from codegen.formats.dtypes import BY_NAME
from codegen.kernel import stored
from codegen.kernel.stored import Record, typed
from codegen.tree import compact

Rewrites = dict[str, str]  # of a parameter's text: patterns and their replacements, in order

_NORM_PATTERNS = ("softmax", "log_softmax", "rms_norm", "layer_norm")  # of format 1
_NORMS: Rewrites = {
    r"^(x|out):.*": r"\g<0> per element",
    r"^weight:.*": r"\g<0> per column = 1",
    r"^bias:.*": r"\g<0> per column = -0.0",
    r"^eps:.*": r"\g<0> = 1e-05",
}
_ELEMENTWISE: Rewrites = {
    r": count$": ": count is elements...",
    r": (in|out)put \w+$": r"\g<0> (elements...)",
}
_PARTIALS = "smaller(524288, n * count / 16)"
_REDUCTION: Rewrites = {
    r"^n:.*": r"\g<0> is kept_axes...",
    r"^count:.*": r"\g<0> is reduced_axes...",
    r"^x:.*": r"\g<0> (kept_axes..., reduced_axes...)",
    r"^out:.*": r"\g<0> (kept_axes...)",
    r"^workspace:.*": rf"\g<0> (4096 + 16 * {_PARTIALS}) with 4096 zeroed or null",
}
_WORKERS = "smaller(smaller(row_axes..., larger(4194304 / larger(columns, 1), 1)), 512)"
_ROWS: Rewrites = {
    r"^(n|rows): count$": r"\g<0> is row_axes...",
    r": count per ": ": count striding ",
    r" per element": " (row_axes..., columns)",
    r" per pair": " packing f4e2m1x2 (row_axes..., columns / 2)",
    r" per row": " (row_axes...)",
    r" per column": " (columns)",
    r" per group of (\d+)": r" (row_axes..., divide_up(columns, \1))",
    r" per seed": " seed",
    r" per 1 totals": f" ({_WORKERS} * columns)",
    r" per (\d+) totals": rf" (\1 * {_WORKERS} * columns)",
    r"(: input .*\))((?: as \w+)? = )": r"\1 or null\2",
}
_EVEN_COLUMNS: Rewrites = {r"(: (?:in|out)put .*)\bcolumns\)": r"\1multiple_of(columns, 2))"}
# By pattern: the operation, and what gives its parameters their shapes.
_OF_SPECS = {
    **dict.fromkeys(("elementwise", "strided"), ("elementwise", _ELEMENTWISE)),
    **dict.fromkeys(("reduction", "nonempty_reduction"), ("reduction", _REDUCTION)),
    **dict.fromkeys(("rows", "strided_rows", "wide_rows"), ("rows", _ROWS)),
    "flat": ("rows", {"^n: count$": "n: count is row_axes... * columns"} | _ROWS),
    "totals": ("rows", {"^n: count$": "n: count is columns"} | _ROWS),
    "nvfp4_quantize": ("nvfp4_quantize", _ROWS),
}


def _rewritten(parameters: list[str], rewrites: Rewrites) -> list[str]:
    for pattern, replacement in rewrites.items():
        parameters = [re.sub(pattern, replacement, text) for text in parameters]
    return parameters


def _short_form(kernel: Record) -> Record:
    """From format 1's nested record of one kernel to format 2's entry."""
    forms = {"dtype": " {}", "struct": " {0[name]} of {0[size]} bytes", "default": " = {}"}
    entry = kernel | kernel["launch"] | {"dtypes": kernel["dtype"]}
    entry["parameters"] = [
        f"{x['name']}: {x['role']}" + "".join(forms[y].format(x[y]) for y in forms if y in x)
        for x in kernel["parameters"]
    ]
    if "tile" in kernel:
        entry["tile"] = [kernel["tile"]["rows"], kernel["tile"]["columns"]]
    if kernel["pattern"] in _NORM_PATTERNS:
        entry |= {"pattern": "rows", "parameters": _rewritten(entry["parameters"], _NORMS)}
    # Format 1 states no promise. It marks the kernels that round correctly, as all but one did.
    if kernel.get("settled"):
        entry["promise"] = "exact"
    elif (kernel["op"], kernel["file"]) == ("gelu", "activation_f16.cu"):
        entry["promise"] = "1 ulp"
    return {key: x for key, x in entry.items() if key != "launch"}


def _to_format_2(manifest: Record) -> Record:
    ops = {op: {"summary": x, "kernels": {}} for op, x in manifest.get("ops", {}).items()}
    for kernel in typed(manifest["kernels"], list):
        op = ops.setdefault(kernel["op"], {"kernels": {}})
        op["kernels"][kernel["name"]] = _short_form(kernel)
    files = {path: digest[:12] for path, digest in manifest["files"].items()}
    section = {"specs": manifest["specs"], "ops": ops, "files": {}}
    return manifest | {"files": files, "sections": {"all": section}}


def _launch_rule(kernel: Record) -> str:
    """Takes away the flags from which the rule followed."""
    splits_rows, in_clusters = kernel.pop("splits_rows", False), kernel.pop("in_clusters", False)
    if "row_length" not in kernel:
        return "spread"
    if "tile" in kernel or in_clusters:
        return "clusters" if in_clusters else "tiles"
    if "lanes" not in kernel:
        return "split_rows" if splits_rows else "whole_rows"
    return "workers" if "most_blocks" in kernel else "teams_for_pieces" if splits_rows else "teams"


def _hand_written(kernel: Record) -> Record:
    """A released kernel keeps its parameters, so its shapes are those of its skeleton today."""
    op, target = kernel["op"], BY_NAME[kernel["to"]] if "to" in kernel else None
    signature = [(x.name, x.type()) for x in map(stored.parsed_parameter, kernel["parameters"])]
    alike = [
        x
        for x in families.skeletons(op, BY_NAME[kernel["dtype"]], target)
        if (x.pattern or op) == kernel["pattern"]
        and [(y.name, y.type()) for y in x.parameters] == signature
    ]
    if not alike:
        return {}  # candle's kernels have no shapes
    tile = kernel.get("tile")
    same_tile = (x for x in alike if x.tile and [x.tile.rows, x.tile.columns] == tile)
    skeleton = next(same_tile, alike[0])
    fields = {"operation": op, "parameters": [*map(stored.parameter_text, skeleton.parameters)]}
    # The folder's code was built for the stored tile, which may not be today's.
    return fields | (stored.tile_fields(skeleton.tile) | {"tile": tile} if skeleton.tile else {})


def _with_shapes(kernel: Record) -> Record:
    """From format 2's record of one kernel to format 3's entry."""
    kernel.pop("settled", None)  # its promise says the same
    kernel |= {"rule": _launch_rule(kernel), "dtypes": kernel["dtype"]}
    kernel |= {"cluster": "cluster_size"} if kernel["rule"] == "clusters" else {}
    if kernel["pattern"] not in _OF_SPECS:
        return kernel | _hand_written(kernel)
    operation, rewrites = _OF_SPECS[kernel["pattern"]]
    is_packed = any(" per pair" in text for text in kernel["parameters"])
    parameters = _rewritten(kernel["parameters"], rewrites | (_EVEN_COLUMNS if is_packed else {}))
    return kernel | {"operation": "cast" if "to" in kernel else operation, "parameters": parameters}


def upgraded(manifest: Record) -> Record:
    """Of format 1 or 2. The result has an entry for each kernel."""
    release = {1: "0.1.0", 2: "0.2.0"}[manifest["format"]]
    if manifest["format"] == 1:
        manifest = _to_format_2(manifest)
    for section in manifest["sections"].values():
        for op, short in section["ops"].items():
            kernels = {x["name"]: _with_shapes(x) for x in compact.expanded(op, short)}
            summary = {"summary": short["summary"]} if "summary" in short else {}
            section["ops"][op] = summary | {"kernels": kernels}
    return manifest | {"release": release}
