"""Draws small faults in the C++ of row kernels, backward kernels and their shared headers.

`python -m tests.verify.source_mutants` draws them afresh into source_mutants.json. Run the slow
test then, and give each mutant that passes its reason as "survives".
"""

import json
import random
import re
import tempfile
from pathlib import Path

from tests.support import cuspec

DRAWN = Path(__file__).with_suffix(".json")
SWAPS = {"+": "-", "-": "+", "*": "+", "/": "*", "<": ">", ">": "<", "==": "!=", ">=": "<"}

# By kind: how many to draw, a pattern, and what replaces it.
IN_FORMULAS = {
    "a constant 1% off": (5, r"(?<![\w.])(?!0\.0f)(\d[\d.]*(?:e-\d+)?f)", r"(\1 * 1.01f)"),
    "an operator changed": (6, r"(?<=[\w\])] )[-+*/](?= )", lambda x: SWAPS[x[0]]),
    "a comparison changed": (3, r"(?<=[\w\])] )(?:==|>=|[<>])(?= )", lambda x: SWAPS[x[0]]),
    "another lane": (3, r"(?<=_lanes\[)i(?=\][^ ]|\] [^=])", "i ^ 1"),
}
IN_HEADERS = {
    "a bound one too far": (10, r"(?<=[\w)] )<(?= )", "<="),
    "a bound one too near": (
        10,
        r"(?<=[\w)] )<=?(?= )",
        lambda x: "<" if x[0] == "<=" else "+ 1 <",
    ),
    "a wrong stride": (6, r"(?<=\* )(?:\w+->)?stride", r"(\g<0> + 1)"),
    "a dropped barrier": (
        12,
        r"__sync(?:threads|warp)\(\);|await_staging\(\);|(?<= )sync\(\);",
        ";",
    ),
    "a swapped guard": (6, r"^(#if /\*.*\*/ defined\(__CUDA_ARCH__\) &&) (.*)", r"\1 !(\2)"),
}
ROW_OPS = (
    "softmax",
    "log_softmax",
    "layer_norm",
    "add_rms_norm_fp8",
    "quantize_fp8_groups",
    "cross_entropy",
)
BACKWARD_OPS = (
    "softmax_backward", "layer_norm_backward", "add_rms_norm_backward", "cross_entropy_backward",
    "gelu_backward", "gelu_tanh_backward", "silu_mul_backward", "leaky_relu_backward", "elu_backward",
)  # fmt: skip
# Between them these reach all of a header. They are tried in turn, until one fails.
HEADERS = {
    **dict.fromkeys(("row.cuh", "rows.cuh", "row_arrays.cuh"), ("layer_norm", "quantize_fp8_groups", "rms_norm_backward")),
    "team.cuh": ("relative", "layer_norm"),
    "cluster.cuh": ("softmax",),
    "row_workers.cuh": ("rms_norm_backward",),
    "row_totals.cuh": ("rms_norm_backward",),
    "row_groups.cuh": ("quantize_fp8_groups",),
    "row_at.cuh": ("cross_entropy",),
    "reducers.cuh": ("quantize_fp8_rows",),
    "exp_sum.cuh": ("softmax",),
    "moments.cuh": ("layer_norm",),
    "variance.cuh": ("layer_norm",),
    "math.cuh": ("softmax",),
    "elementwise.cuh": ("gelu_backward",),
    "strided.cuh": ("gelu_backward",),
}  # fmt: skip
ADDRESSING = {
    "row_parts.cuh": ("rolled", "shuffled", "exchanged", "totalled"),
    "row_part.cuh": ("rolled", "shuffled", "exchanged", "totalled"),
    "row_tables.cuh": ("exchanged",),
    "row_locate.cuh": ("exchanged", "relative"),
    "row_broadcast.cuh": ("relative",),
    "row_overall.cuh": ("totalled",),
}
IN_ADDRESSING = {
    "a bound one too far": (5, *IN_HEADERS["a bound one too far"][1:]),
    "a wrong stride": (5, r"(?<=[*(] )(?:axes\[\d\]\.)?stride|(?<=\()axis\.strides\[operand\]|(?<== )layout\S+column_stride(?=;)", r"(\g<0> + 1)"),
    "an offset in 32 bits": (2, r"(?<=offset = )(?:static_cast<long long>)?(.*(?:stride|offsets).*);", r"static_cast<int>(\1);"),
    "a dropped condition": (6, r"&& (?:!?[\w.]+|\(outer \| inner\) >= 0|in_range\([^()]*\))(?=[ ;]*(?:&&|$))|(?<== )exists &&", ""),
}  # fmt: skip
SELECTION = {
    **dict.fromkeys(("ranks.cuh", "top.cuh"), ("listed", "cut")),
    "cutoff.cuh": ("cut",),
    "argmax.cuh": ("listed",),
    "draw.cuh": ("drawn",),
    "scan.cuh": ("scanned",),
}
IN_SELECTION = {
    "a tie decided otherwise": (8, r"^(?!.*(?:for \(|\*this|< last|rank <)).*?(?<=[\w)\]] )(<=?|>=?)(?= )", lambda x: x[0][: -len(x[1])] + (x[1][0] if x[1][1:] else x[1] + "=")),
    "an operator changed": (6, r"(?<=[\w\])] )[-+](?= )", lambda x: SWAPS[x[0]]),
    "a dropped barrier": (3, r"__syncthreads\(\);|team\.sync\(\);", ";"),
}  # fmt: skip


def generate(ops, folder):
    specs = ("--specs", DRAWN.with_name("mutant_specs.py"))
    cuspec("generate", *specs, "--ops", ",".join(ops), "--dtypes", "bf16", "--out", folder)


def joined(path):
    return re.sub(r"\\\n *", "", path.read_text())  # a guard may go on in the next line


def _candidates(path, ops, pattern, replacement):
    """A line stands for itself by its text, and by how many equal lines come before it."""
    text = joined(path)
    lines = text.splitlines()
    if path.suffix == ".cu":
        lines = "".join(re.findall(r"^struct .*?^};\n", text, re.S | re.M)).splitlines()
    for place, line in enumerate(lines):
        code = line.partition("//")[0]
        is_plumbing = path.suffix == ".cu" and "for (" in code
        for found in re.finditer(pattern, code) if not is_plumbing else ():
            new = replacement(found) if callable(replacement) else found.expand(replacement)
            changed = line[: found.start()] + new + line[found.end() :]
            file = path.name if path.suffix == ".cu" else f"cuspec/{path.name}"
            yield {
                "ops": ops,
                "file": file,
                "old": line,
                "new": changed,
                "after": lines[:place].count(line),
            }


def draw(scratch):
    rng, places = (
        random.Random(0),
        {"row kernels": [], "backward kernels": [], "shared headers": []},
    )
    for op in (*ROW_OPS, *BACKWARD_OPS):
        generate([op], scratch / op)
        places["row kernels" if op in ROW_OPS else "backward kernels"] += [
            (x, [op]) for x in (scratch / op).glob("*.cu")
        ]
    generate({op for ops in HEADERS.values() for op in ops}, scratch / "all")
    places["shared headers"] = [
        (scratch / "all/cuspec" / name, ops) for name, ops in HEADERS.items()
    ]
    for where, headers in (("addressing", ADDRESSING), ("selection", SELECTION)):
        generate({op for ops in headers.values() for op in ops}, scratch / where)
        places[where] = [(scratch / where / "cuspec" / x, y) for x, y in headers.items()]
    kinds = {"shared headers": IN_HEADERS, "addressing": IN_ADDRESSING, "selection": IN_SELECTION}
    for where, files in places.items():
        for kind, (count, *change) in kinds.get(where, IN_FORMULAS).items():
            found = [x for path, ops in files for x in _candidates(path, ops, *change)]
            yield from (
                {"in": where, "kind": kind} | x for x in rng.sample(found, min(count, len(found)))
            )


def plant(mutant, folder):
    path = folder / mutant["file"]
    lines = joined(path).splitlines()
    lines[[i for i, x in enumerate(lines) if x == mutant["old"]][mutant["after"]]] = mutant["new"]
    path.write_text("\n".join(lines) + "\n")


def save(mutants):
    DRAWN.write_text("[\n" + ",\n".join(f"  {json.dumps(x)}" for x in mutants) + "\n]\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        save(list(draw(Path(scratch))))
