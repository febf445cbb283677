"""The calls of the CUDA driver that CuPy does not offer, through NVIDIA's cuda-bindings."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from codegen.errors import LaunchError, MachineError
from codegen.runtime.device import Start
from codegen.toolchain.capabilities import FEATURES


@functools.cache
def _driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise MachineError(
            "the cuda back end needs cuda-bindings: install cuspec's `cuda` extra"
        ) from None
    return driver


def _call(name: str, *arguments: object) -> Any:
    """What the function gives besides its status, if anything."""
    status, *results = getattr(_driver(), name)(*arguments)
    if status:
        raise LaunchError(f"{name} failed with {status.name}")
    return results[0] if results else None


@functools.cache
def _primary_context(index: int) -> Any:
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", index))


@contextmanager
def on_gpu(index: int) -> Iterator[None]:
    """Makes one GPU current. Setting the device and back would make a context on both."""
    _call("cuCtxPushCurrent", _primary_context(index))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent")


def enter_gpu(index: int) -> None:
    """Leaves it current on this thread, as CUDA's runtime would at its next call."""
    _call("cuCtxSetCurrent", _primary_context(index))


def launcher_with_attributes(
    address: int, clusters: int, wanted_size: int, threads: int, is_dependent: bool
) -> Start:
    """For a function of the current GPU, in clusters that are no larger than that GPU allows."""
    driver = _driver()
    function, config = driver.CUfunction(address), driver.CUlaunchConfig()
    config.gridDimX = config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
    config.blockDimX, size, attributes = threads, 1, []
    facts, kinds = driver.CUfunction_attribute, driver.CUlaunchAttributeID
    if wanted_size > 1:
        allowance = facts.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        _call("cuFuncSetAttribute", function, allowance, 1)
        size = min(wanted_size, _call("cuOccupancyMaxPotentialClusterSize", function, config))
        attributes.append(cluster := driver.CUlaunchAttribute())
        cluster.id, shape = kinds.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, cluster.value.clusterDim
        shape.x, shape.y, shape.z = size, 1, 1
    # Code for an older architecture has no wait, whatever GPU it runs on.
    oldest = FEATURES["dependent_launch"].since[0].sm
    built_for = facts.CU_FUNC_ATTRIBUTE_PTX_VERSION
    if is_dependent and _call("cuFuncGetAttribute", built_for, function) >= oldest:
        attributes.append(early_start := driver.CUlaunchAttribute())
        early_start.id = kinds.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early_start.value.programmaticStreamSerializationAllowed = 1
    config.gridDimX, config.attrs, config.numAttrs = clusters * size, attributes, len(attributes)

    def start(stream: int, arguments: int, extra: int) -> None:
        config.hStream = stream
        _call("cuLaunchKernelEx", config, function, arguments, extra)

    return start
