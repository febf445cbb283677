"""Each folder here holds all that is particular to one family of kernels, in five modules.

| module | gives |
|---|---|
| `kernels` | `FAMILY`: the records, and what each entry point hands to which loop |
| `plans` | `PLANS`: from a call's tensors to its launches, for every host |
| `calls` | `CALLS`: where the Python function departs from the plan's arguments, if it does |
| `cases` | `CHECKS`: how `verify` tries a kernel |
| `workloads` | `WORKLOADS`: what `bench` times, and beside which peer |

Each table has one entry for each of the family's operations. A family may have no `calls`.
"""

import functools
import importlib.util
from dataclasses import replace
from typing import Any

from codegen.compiler.instance import Instance
from codegen.compiler.kinds import AnyInstance
from codegen.errors import InputError
from codegen.families.discovery import folders_of, part_of
from codegen.families.skeleton import Family, Skeleton
from codegen.formats.dtypes import DType
from codegen.kernel.definition import Definition
from codegen.kernel.record import Kernel
from codegen.language.backward import with_gradients

TABLES = {"plans": "PLANS", "cases": "CHECKS", "workloads": "WORKLOADS"}


@functools.cache
def by_folder() -> dict[str, Family]:
    return {name: part_of(__name__, name, "kernels").FAMILY for name in folders_of(__name__)}


@functools.cache
def _folder_of(operation: str) -> str:
    for folder, family in by_folder().items():
        if operation in family.operations:
            return folder
    raise InputError(
        f"no family has kernels for the operation '{operation}'; "
        "its tensor_op needs one, or the manifest is damaged or from a newer cuspec"
    )


def can_be_invariant(instance: AnyInstance) -> bool:
    """Whether `batch_invariant` covers it: a row spec, or `linear` on packed weights."""
    return instance.operation == "linear" or getattr(instance.spec, "sees_rows", False)


def define(instance: AnyInstance, stem: str, prefix: str) -> list[Definition]:
    """Its kernels, for a spec file with this stem."""
    found = by_folder()[_folder_of(instance.operation)].define(instance, stem, prefix)
    forward = instance.spec.forward
    facts: dict[str, Any] = {
        "promise": str(instance.promise),
        "gradient_of": forward and forward.op,
        "batch_invariant": instance.batch_invariant,
    }
    if forward and isinstance(instance, Instance):
        names = instance.spec.gradient_for
        is_usual = [*names] == [x.name for x in with_gradients(forward.inputs)]
        facts["gradient_for"] = "" if is_usual else " ".join(names)

    def completed(kernel: Kernel) -> Kernel:
        return replace(
            kernel, launch=replace(kernel.launch, is_dependent=instance.dependent_launch), **facts
        )

    return [replace(x, kernel=completed(x.kernel), instance=instance) for x in found]


def skeletons(op: str, dtype: DType, target: DType | None) -> list[Skeleton]:
    """The kernels of a hand-written op, without loading its spec. Any other op has none."""
    return [x for family in by_folder().values() for x in family.skeletons(op, dtype, target)]


def entry(part: str, operation: str) -> Any:
    """In the table of one of its family's modules."""
    return getattr(part_of(__name__, _folder_of(operation), part), TABLES[part])[operation]


def python_form(kernel: Kernel) -> Any:
    """Its entry in `CALLS`, or None."""
    folder = _folder_of(kernel.operation)
    has_calls = importlib.util.find_spec(f"{__name__}.{folder}.calls")
    return has_calls and part_of(__name__, folder, "calls").CALLS[kernel.operation]


def lookup(part: str, kernel: Kernel) -> Any:
    return entry(part, kernel.operation)
