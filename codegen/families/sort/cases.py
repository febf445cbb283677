"""The calls on which argsort is tried."""

from collections.abc import Iterator

from codegen.kernel import constants
from codegen.verify.calls import through_calls
from codegen.verify.cases import Case, Data


def _sorts(data: Data) -> Iterator[Case]:
    run = constants.sort_run
    for turn, shape in enumerate(
        ((70, 1), (700, 3), (5, 32), (3, 33), (1, run), (2, run + 1), (1, 4 * run + 9), (2, 0))
    ):
        yield Case((data.edgy(*shape),), {"descending": turn % 2 == 0})
        yield Case((data.any(*shape),), {"descending": turn % 2 == 1})
    yield Case((data.any(9, 4),), {"axis": 0})


CHECKS = {"argsort": through_calls(_sorts)}
