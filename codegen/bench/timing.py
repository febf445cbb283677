"""Times work on the GPU with CUDA events."""

import statistics
from collections.abc import Callable

from codegen.runtime.cuda import require_cupy

_WARM_UPS = 3
_REPEATS = 15
_COPY_BYTES = 1 << 30


def median_seconds(work: Callable[[], object]) -> float:
    """Everything is queued before anything is awaited, so the host's time stays out."""
    cuda = require_cupy().cuda
    for _ in range(_WARM_UPS):
        work()
    events = [(cuda.Event(), cuda.Event()) for _ in range(_REPEATS)]
    for start, stop in events:
        start.record()
        work()
        stop.record()
    events[-1][1].synchronize()
    return float(statistics.median(cuda.get_elapsed_time(*pair) for pair in events)) / 1000


def copy_ceiling() -> float:
    """Bytes a second, read plus written, of a large device-to-device copy."""
    cupy = require_cupy()
    source = cupy.random.randint(0, 2**31 - 1, _COPY_BYTES // 4, dtype="int32")
    target = cupy.empty_like(source)
    seconds = median_seconds(lambda: target.data.copy_from_device_async(source.data, _COPY_BYTES))
    return 2 * _COPY_BYTES / seconds
