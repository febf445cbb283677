"""The workloads of elementwise kernels."""

import math
from collections.abc import Iterator

import numpy as np

from codegen.bench import peers
from codegen.bench.workload import Workload, elements_at, random_tensor, restrided
from codegen.emit.kernel import Entry
from codegen.runtime.call import Op
from codegen.runtime.tensors import Tensor
from codegen.spec.instance import Instance
from codegen.verify import inputs
from codegen.verify.elementwise import Trial
from codegen.verify.strided import call_instance

_CHECKED = 509  # elements, spread from the first to the last
COLUMNS = 4096


def _workload(
    case: str, entry: Entry, instance: Instance, tensors: list[Tensor], shape: tuple[int, ...]
) -> Workload:
    scalars = inputs.scalars_for(instance)[1 if instance.target and instance.spec.scalars else 0]

    def call(op: Op) -> Tensor:
        out = op.open_library([], None).empty(shape, instance.output)
        call_instance(op, entry, instance, tensors, scalars, out)
        return out

    def is_right(out: Tensor) -> bool:
        places = np.unravel_index(np.linspace(0, out.count - 1, _CHECKED).astype(np.int64), shape)
        sample = [elements_at(tensor, *places) for tensor in tensors]
        trial, exempt, _ = Trial.of(instance, sample, scalars, _CHECKED)
        return not trial.compare(elements_at(out, *places)).excusing(exempt).wrong.any()

    numbers = [scalar.item() for scalar in scalars]
    return Workload(
        case, tensors, call, is_right, lambda torch: peers.torch_form(torch, instance, numbers)
    )


def contiguous(entry: Entry, instance: Instance, count: int) -> Iterator[Workload]:
    tensors = [random_tensor(x, (count,), seed) for seed, x in enumerate(instance.input_dtypes)]
    yield _workload("", entry, instance, tensors, (count,))


def strided(entry: Entry, instance: Instance, count: int) -> Iterator[Workload]:
    dtypes, rows = instance.input_dtypes, max(2, count // COLUMNS)
    shape = (rows, COLUMNS)
    if len(dtypes) > 1:
        bias = restrided(random_tensor(dtypes[-1], (COLUMNS,), len(dtypes)), shape, (0, 1))
        dense = [random_tensor(dtype, shape, seed) for seed, dtype in enumerate(dtypes[:-1])]
        yield _workload("last input a row", entry, instance, [*dense, bias], shape)
    elif entry.op == "copy":
        side = math.isqrt(count)
        transposed = restrided(random_tensor(dtypes[0], (side, side)), (side, side), (1, side))
        yield _workload("transposed", entry, instance, [transposed], (side, side))
    else:
        padded = [
            restrided(random_tensor(x, (rows, COLUMNS + 128)), shape, (COLUMNS + 128, 1))
            for x in dtypes
        ]
        yield _workload("padded rows", entry, instance, padded, shape)
