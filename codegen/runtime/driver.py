"""The calls of the CUDA driver that CuPy does not offer."""

import ctypes
import functools
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from codegen.errors import LaunchError


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise LaunchError(f"{name} failed with CUDA error {status}")


@functools.cache
def _primary_context(index: int) -> ctypes.c_void_p:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuDeviceGet", ctypes.byref(device), index)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


@contextmanager
def on_gpu(index: int) -> Iterator[None]:
    """Makes one GPU current, on any thread. Setting the device and back would touch both."""
    _call("cuCtxPushCurrent_v2", _primary_context(index))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


def enter_gpu(index: int) -> None:
    """Leaves it current on this thread, as CUDA's runtime would at its next call."""
    _call("cuCtxSetCurrent", _primary_context(index))


_CLUSTER_DIMENSION, _NON_PORTABLE_CLUSTERS = 4, 14
_LAUNCH_CONFIG = struct.Struct("7IPPI4x")


def largest_cluster(function: int, threads: int) -> int:
    """On the current GPU. This also allows the function those above the portable size."""
    handle, size = ctypes.c_void_p(function), ctypes.c_int()
    _call("cuFuncSetAttribute", handle, _NON_PORTABLE_CLUSTERS, 1)
    config = _LAUNCH_CONFIG.pack(1, 1, 1, threads, 1, 1, 0, 0, 0, 0)
    _call("cuOccupancyMaxPotentialClusterSize", ctypes.byref(size), handle, config)
    return size.value


def launch_clusters(
    function: int, clusters: int, size: int, threads: int, stream: int, arguments: int, extra: int
) -> None:
    attribute = ctypes.create_string_buffer(struct.pack("I4x3I52x", _CLUSTER_DIMENSION, size, 1, 1))
    shape = (clusters * size, 1, 1, threads, 1, 1, 0)
    config = _LAUNCH_CONFIG.pack(*shape, stream, ctypes.addressof(attribute), 1)
    _call("cuLaunchKernelEx", config, *map(ctypes.c_void_p, (function, arguments, extra)))
