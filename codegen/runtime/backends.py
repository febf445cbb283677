"""Opens a back end by name."""

import dataclasses
import os
from pathlib import Path

from codegen.runtime.cpu import CpuDevice
from codegen.runtime.cuda import CudaDevice
from codegen.runtime.device import Device, DeviceOptions, require_valid
from codegen.toolchain.sources import Sources
from codegen.tree.manifest import Manifest


def open_device(folder: Path, manifest: Manifest, options: DeviceOptions) -> Device:
    require_valid(options)
    if options.toolkit is None:
        options = dataclasses.replace(options, toolkit=os.environ.get("CUSPEC_TOOLKIT") or None)
    sources = Sources(folder, manifest.files)
    if options.backend == "cpu":
        return CpuDevice(sources, manifest, options.toolkit)
    return CudaDevice(sources, options)
