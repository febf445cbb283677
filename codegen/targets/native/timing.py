"""Each kernel is timed on its family's workloads, beside PyTorch."""

import sys
from collections.abc import Callable, Sequence

from codegen.bench import runner
from codegen.bench.contest import Setting
from codegen.bench.results import Benchmark
from codegen.errors import InputError
from codegen.kernel.record import Kernel


def run(setting: Setting, kernels: Sequence[Kernel], advance: Callable[[int], None]) -> Benchmark:
    if setting.against:
        raise InputError("--against needs a folder of the candle target")
    result = runner.run(setting, kernels, advance)
    if setting.peers and not result.pytorch:
        print("No peers: PyTorch is not installed.", file=sys.stderr)
    return result
