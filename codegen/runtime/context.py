"""Makes one GPU current for a call, on any thread, and touches no other GPU."""

import ctypes
import functools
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
    """The runtime's own way, setting the device and setting it back, makes a context on both."""
    _call("cuCtxPushCurrent_v2", _primary_context(index))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
