"""The manifest's short form of an op's kernels: one entry stands for all the dtypes of a kernel.

In a string, `{dtype}` stands for the dtype. A value that differs in other ways is a map from lists
of dtypes, and from `others`, to values. What all of an op's kernels share stands once.
"""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from codegen.kernel.stored import typed

Record = dict[str, Any]  # of one kernel, as `kernel_to_json` gives it

_SLOT, _REST = "{dtype}", "others"
_NOT_LAUNCH = (
    "file",
    "spec",
    "pattern",
    "to",
    "saturate",
    "settled",
    "gradient_of",
    "promise",
    "tile",
)
_PARAMETER = re.compile(
    r"(?P<name>\w+): (?P<role>\w+)(?: (?P<dtype>\w+)| (?P<struct>\S+) of (?P<size>\d+) bytes)?"
    r"(?: per (?P<extent>[^=]+?))?(?: as (?P<keyword>\w+))?(?: = (?P<default>\S+))?"
)


def _parameter_text(record: Record) -> str:
    forms = {
        "dtype": " {}",
        "struct": " {0[name]} of {0[size]} bytes",
        "extent": " per {}",
        "keyword": " as {}",
        "default": " = {}",
    }
    tail = "".join(form.format(record[key]) for key, form in forms.items() if key in record)
    return f"{record['name']}: {record['role']}{tail}"


@functools.cache
def _parameter_record(text: str) -> Record:
    found = _PARAMETER.fullmatch(text)
    if not found:
        raise ValueError(f"{text!r:.40} is not a parameter")
    record: Record = {key: x for key, x in found.groupdict().items() if x}
    if "struct" in record:
        record["struct"] = {"name": record["struct"], "size": int(record.pop("size"))}
    if re.fullmatch(r"-?\d+", record.get("default", "")):
        record["default"] = int(record["default"])
    return record


def _with_slot(text: str, dtype: str, start: int = 0) -> str:
    return text[:start] + re.sub(rf"(?<![^ _]){dtype}(?![^ _.])", _SLOT, text[start:], count=1)


def _for_all(values: Mapping[str, Any]) -> Any:
    """One value that stands for these, which are by dtype."""
    first = next(iter(values.values()))
    if all(value == first for value in values.values()):
        return first
    if all(isinstance(x, list) for x in values.values()) and len({*map(len, values.values())}) == 1:
        columns = zip(*values.values(), strict=True)
        return [_for_all(dict(zip(values, column, strict=True))) for column in columns]
    texts = {dtype: json.dumps(value) for dtype, value in values.items()}
    slotted = {d: json.dumps(_with_slot(x, d)) for d, x in values.items() if isinstance(x, str)}
    groups = defaultdict(list)
    for dtype, text in texts.items():
        with_slot = slotted.get(dtype, text)
        is_commoner = [*slotted.values()].count(with_slot) > [*texts.values()].count(text)
        groups[with_slot if is_commoner else text].append(dtype)
    if len(groups) == 1:
        return json.loads(*groups)
    *rarer, usual = sorted(groups, key=lambda text: len(groups[text]))
    return {" ".join(groups[text]): json.loads(text) for text in rarer} | {_REST: json.loads(usual)}


def _for_one(value: Any, dtype: str) -> Any:
    if isinstance(value, dict):
        value = next((x for names, x in value.items() if dtype in names.split()), value[_REST])
    if isinstance(value, list):
        return [_for_one(x, dtype) for x in value]
    return value.replace(_SLOT, dtype) if isinstance(value, str) else value


def _flat(record: Record) -> Record:
    flat = {key: record[key] for key in _NOT_LAUNCH if key in record}
    if "tile" in flat:
        flat["tile"] = [flat["tile"]["rows"], flat["tile"]["columns"]]
    return {**flat, "parameters": [*map(_parameter_text, record["parameters"])], **record["launch"]}


def _nested(flat: Record) -> Record:
    parameters = list(map(_parameter_record, typed(flat.pop("parameters"), list)))
    record = {key: flat.pop(key) for key in _NOT_LAUNCH if key in flat}
    if "tile" in record:
        record["tile"] = dict(zip(("rows", "columns"), record["tile"], strict=True))
    return record | {"parameters": parameters, "launch": flat}


def shortened(records: Sequence[Record]) -> Record:
    """Of one op."""
    groups: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in records:
        name, op, dtype = record["name"], record["op"], record["dtype"]
        after_op = name.find(op) + len(op) if op in name else 0
        groups[_with_slot(name, dtype, after_op)][dtype] = _flat(record)
    kernels = {
        name: {"dtypes": " ".join(group)}
        | {
            key: _for_all({dtype: flat.get(key) for dtype, flat in group.items()})
            for key in dict.fromkeys(key for flat in group.values() for key in flat)
        }
        for name, group in sorted(groups.items())
    }
    first, *others = kernels.values()
    shared = {key: x for key, x in first.items() if all(y.get(key) == x for y in others)}
    rest = {
        name: {key: x for key, x in kernel.items() if key not in shared}
        for name, kernel in kernels.items()
    }
    return shared | {"kernels": rest}


def expanded(op: str, short: Record) -> Iterator[Record]:
    shared = {key: x for key, x in short.items() if key not in ("kernels", "summary")}
    for name, own in short["kernels"].items():
        fields = shared | own
        for dtype in fields.pop("dtypes").split():
            values = {key: _for_one(x, dtype) for key, x in fields.items()}
            flat = {key: x for key, x in values.items() if x is not None}
            yield {"name": _for_one(name, dtype), "op": op, "dtype": dtype} | _nested(flat)
