"""The calls on which rotary embedding is tried."""

from collections.abc import Iterator

from codegen.kernel.record import Role
from codegen.verify.calls import through_calls
from codegen.verify.cases import Case, Data, shifted


def _rotations(data: Data) -> Iterator[Case]:
    tables = data.in_dtype(data.kernel.dtypes(Role.INPUT)[-1])
    for shape, table in (
        ((2, 3, 5, 64), (5, 32)), ((2, 5, 3, 32), (2, 5, 1, 16)), ((700, 6), (700, 3)),
        ((3, 2), (1,)), ((40, 128), (64,)), ((0, 4), (2,)),
    ):  # fmt: skip
        yield Case((data.normal(*shape), tables.normal(*table), tables.normal(*table)))
    yield Case((shifted(data.special(9, 32)), tables.normal(9, 16), tables.normal(9, 16)))


CHECKS = dict.fromkeys(("rope", "rope_interleaved"), through_calls(_rotations))
