"""The calls on which softmax and the norms are tried."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from codegen.dtypes import Specials
from codegen.families.rows.kernels import batch_of_block
from codegen.kernel import constants
from codegen.verify.calls import through_calls
from codegen.verify.cases import Case, Data, extreme_rows, shifted


def _row_shapes(data: Data) -> Iterator[tuple[int, int]]:
    lanes = constants.access_bytes // data.dtype.size
    batch = batch_of_block(data.dtype)
    yield from ((70, width) for width in (1, 2, 5, lanes, 4 * lanes, 5 * lanes))
    yield from ((3, width) for width in (129, 1023, 1025, batch // 8, batch // 8 + lanes))
    yield from ((2, width) for width in (batch - lanes, batch, batch + lanes, 100_001, 131_072))
    yield from ((0, 4), (3, 0))


def _softmaxes(data: Data) -> Iterator[Case]:
    for shape in _row_shapes(data):
        yield Case((data.normal(*shape, scale=4),))
    yield from (Case((x,)) for x in extreme_rows(data))
    lowest = (
        -np.inf
        if data.dtype.layout.specials is Specials.INFINITY_AND_NAN
        else -data.dtype.layout.largest
    )
    for width in (9, 512, 20_000):
        seen = np.arange(width) >= np.array([[0], [width // 2], [width - 1], [width]])
        yield Case((data.of(np.where(seen, data.rng.normal(size=seen.shape), lowest)),))
    yield Case((data.normal(4, 5, 6),), {"axis": 1})


def _norms(factors: int, data: Data) -> Iterator[Case]:
    for rows, width in _row_shapes(data):
        yield Case(
            (data.normal(rows, width, mean=1), *(data.normal(width) for _ in range(factors)))
        )
    for x in extreme_rows(data):
        yield Case((x,))
    tiny = data.dtype.layout.smallest_normal
    yield Case((data.normal(3, 64, scale=8 * tiny),), {"eps": 0.0})
    yield Case((data.normal(20, 64, scale=tiny / 64),), {"eps": 1e-12})
    yield Case((data.normal(3, 256, mean=min(1e4, data.dtype.layout.largest / 2)),), {"eps": 0.25})
    yield Case((data.normal(2, 3, 32), *[None] * (factors - 1), shifted(data.normal(32))))


CHECKS = {
    "softmax": through_calls(_softmaxes),
    "log_softmax": through_calls(_softmaxes),
    "rms_norm": through_calls(partial(_norms, 1)),
    "layer_norm": through_calls(partial(_norms, 2)),
}
