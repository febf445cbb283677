"""Plots how far elementwise kernels' results lie from the exact ones."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from codegen.dtypes import Array
from codegen.errors import InputError
from codegen.families.map import walks
from codegen.kernel.record import Kernel, Role
from codegen.language.instance import Instance
from codegen.language.rounding import as_float64
from codegen.pictures import COLOURS, figure, require_drawable
from codegen.runtime.backends import open_device
from codegen.runtime.device import Device, DeviceOptions
from codegen.tree.folder import Folder
from codegen.verify import inputs
from codegen.verify.trial import Trial

_MOST_PLOTS = 12


def plottable(kernels: Sequence[Kernel], path: Path) -> list[Kernel]:
    """Those of the selection that the picture will show."""
    require_drawable(path)
    found = [
        kernel
        for kernel in kernels
        if kernel.pattern == "elementwise" and kernel.output.is_float and kernel.dtypes(Role.INPUT)
    ]
    if not 0 < len(found) <= _MOST_PLOTS:
        raise InputError(
            f"--plot shows 1 to {_MOST_PLOTS} contiguous elementwise kernels with float results, "
            f"and the selection has {len(found)}; try --ops gelu --dtypes f16,bf16"
        )
    return found


def errors(device: Device, kernel: Kernel, instance: Instance) -> tuple[Array, Array, Array]:
    """The first input; the error, in ulps of the exact result; and whether it is misrounded."""
    arrays = inputs.arrays_for(instance, inputs.generator())
    scalars = inputs.scalars_for(instance)[0]
    trial = Trial.of(instance, arrays, scalars, len(arrays[0]))
    actual, layout = walks.results_of(device, kernel, trial), kernel.output.layout
    exact = as_float64(trial.exact)
    with np.errstate(all="ignore"):
        exponent = np.frexp(np.maximum(np.abs(exact), layout.smallest_normal))[1] - 1
        error = (as_float64(actual) - exact) / np.ldexp(1.0, exponent - layout.mantissa_bits)
    x = as_float64(arrays[0])
    shown = np.isfinite(x) & np.isfinite(error) & (np.abs(exact) <= layout.largest)
    return x[shown], error[shown], trial.judge(actual).ulps[shown] > 0


def draw(folder: Folder, kernels: Sequence[Kernel], options: DeviceOptions, path: Path) -> None:
    device = open_device(folder.path, folder.manifest, options)
    with figure(path, 8, 0.5 + 2 * len(kernels)) as drawing:
        drawing.suptitle(device.description, fontsize=9)
        rows = drawing.subplots(len(kernels), squeeze=False)
        for kernel, (axes,) in zip(kernels, rows, strict=True):
            instance = folder.instance_of(kernel)
            assert isinstance(instance, Instance)
            x, error, misrounded = errors(device, kernel, instance)
            x = np.clip(x, -1e300, 1e300)  # or the axis's margins would overflow
            axes.set_xscale("symlog", linthresh=0.1, linscale=1)
            axes.xaxis.get_major_locator().set_params(numticks=9)
            axes.scatter(x, error, 1, COLOURS[0], lw=0, rasterized=True)
            axes.scatter(x[misrounded], error[misrounded], 9, COLOURS[2], lw=0, rasterized=True)
            for edge in (-0.5, 0.5):
                axes.axhline(edge, color="black", linewidth=0.6, linestyle=":")
            title = f"{kernel.name}: {np.count_nonzero(misrounded):,} of {x.size:,} misrounded"
            axes.set_title(title, loc="left", fontsize=9)
            axes.set(xlabel=instance.spec.inputs[0].name, ylabel="error, ulps", xmargin=0)
            if (inexact := x[np.abs(error) > 0.01]).size and np.ptp(inexact):  # skip flat tails
                low, high = 4 * min(inexact.min(), 0), 4 * max(inexact.max(), 0)
                axes.set_xlim(max(low, x.min()), min(high, x.max()))
