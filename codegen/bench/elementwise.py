"""The workload of an elementwise kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codegen.bench import peers
from codegen.bench.workload import PERIOD, Workload, as_torch, device_array, host_pattern
from codegen.emit.kernel import Entry, Role
from codegen.runtime.cuda import require_cupy
from codegen.runtime.device import Argument, Device
from codegen.spec.instance import Instance
from codegen.verify import diagnosis, inputs, reference
from codegen.verify.elementwise import Trial

_CHECKED = 509  # elements, spread from the first to the last


def workload(device: Device, entry: Entry, instance: Instance, count: int) -> Workload:
    cupy, dtypes, output = require_cupy(), instance.input_dtypes, instance.output
    arrays = [device_array(dtype, (count,), seed) for seed, dtype in enumerate(dtypes)]
    out = cupy.full(count, 0x55, output.unsigned)
    scalars = inputs.scalars_for(instance)[1 if instance.target and instance.spec.scalars else 0]
    in_memory = [
        cupy.asarray(np.array([x])) for x in scalars if entry.with_role(Role.DEVICE_SCALAR)
    ]

    def launch() -> None:
        passed: list[Argument] = [x.data.ptr for x in in_memory] or list(scalars)
        arguments = [count, *(array.data.ptr for array in arrays), *passed, out.data.ptr]
        device.launch(
            entry, (entry.launch.grid(count), 1, 1), (entry.launch.block, 1, 1), arguments
        )

    def is_right() -> bool:
        indices = np.linspace(0, count - 1, _CHECKED).astype(np.int64)
        sample = [host_pattern(dtype, seed)[indices % PERIOD] for seed, dtype in enumerate(dtypes)]
        right = reference.compute(instance, sample, scalars, _CHECKED)
        trial = Trial(instance, sample, scalars, right.rounded, right.exact)
        wrong = trial.compare(out[cupy.asarray(indices)].get().view(output.numpy)).wrong
        if not instance.promise.everywhere:
            for exempt in diagnosis.range_faults(instance, right.values).values():
                wrong &= ~exempt
        return not wrong.any()

    def peer(torch: Any) -> tuple[Callable[..., Any], list[Any]] | None:
        tensors = [as_torch(torch, x, dtype) for x, dtype in zip(arrays, dtypes, strict=True)]
        if any(tensor is None for tensor in tensors):
            return None
        form = peers.torch_form(torch, instance, [scalar.item() for scalar in scalars])
        return (form, tensors) if form else None

    moved = count * sum(dtype.size for dtype in (*dtypes, output))
    return Workload(entry.name, moved, launch, is_right, peer)
