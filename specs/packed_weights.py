"""Low-bit weights, between a checkpoint's layout and the one that `linear` reads."""

from typing import Any

import numpy as np

from codegen.formats.block_formats import FLOAT_ELEMENTS
from codegen.formats.packed_layout import Checkpoint
from codegen.language.tensor import tensor_op


@tensor_op(dtypes=FLOAT_ELEMENTS)
def pack_weights(stored: Checkpoint) -> Any:
    """A checkpoint's codes and scales, moved into the order in which tensor cores take them."""
    return stored.packed()


@tensor_op(dtypes=FLOAT_ELEMENTS)
def unpack_weights(stored: Checkpoint) -> Any:
    """The codes, scales and tensor scale that were packed, bit for bit."""
    given = np.float32(1) if stored.tensor_scale is None else stored.tensor_scale
    shape = stored.codes.shape[:-2] if stored.format.has_tensor_scale else (0,)
    return stored.codes, stored.scales, np.broadcast_to(given, shape)
