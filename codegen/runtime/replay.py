"""Repeats a call on PyTorch tensors without planning it again.

The plan depends on the tensors' shapes, strides and dtypes, but not on their addresses, unless an
output overlaps another array. So the second time that a thread makes such a call, it is rehearsed
and written down as a few lines of Python: the allocations, and then the launches.
"""

import threading
from collections.abc import Callable
from typing import Any

from codegen.runtime.call import Op

_MOST_KEPT = 1024  # for each op and thread

Replay = Callable[
    ..., Any
]  # takes a call's tensors and floats, and gives None if it cannot be used


def _never(*values: Any) -> None:
    return None


def _describe(torch: Any, arguments: Any, key: list[Any], values: list[Any]) -> bool:
    """Sorts the arguments into what decides the plan, and what only goes into its launches."""
    for x in arguments:
        kind = type(x)
        if kind is torch.Tensor or kind is torch.nn.Parameter:
            if x.requires_grad and torch.is_grad_enabled():
                return False
            key += (x.shape, x.stride(), x.dtype, x.get_device(), x.is_neg())
            values.append(x)
        elif kind is float:
            key.append(kind)
            values.append(x)
        elif kind is list or kind is dict or isinstance(x, tuple):
            key += (kind, *x) if kind is dict else (kind, len(x))
            if not _describe(torch, x.values() if kind is dict else x, key, values):
                return False
        elif (
            x is None
            or kind is int
            or kind is str
            or kind is bool
            or isinstance(x, torch.dtype | type)
        ):
            key += (kind, x)
        else:
            return False
    return True


class Replays(threading.local):
    def __init__(self, op: Op, call: Callable[..., Any]) -> None:
        self.op, self.call = op, call
        self.kept: dict[tuple[Any, ...], Replay | None] = {}

    def run(self, torch: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """The call's result, or None if it must be made in full."""
        key: list[Any] = [*named]
        values: list[Any] = []
        try:
            if not _describe(torch, (*given, *named.values()) if named else given, key, values):
                return None
        except RuntimeError:  # a tensor without strides
            return None
        kept, whole_key = self.kept, tuple(key)
        if replay := kept.get(whole_key):
            return replay(*values)
        if whole_key in kept:
            from codegen.runtime.rehearsal import rehearse

            kept[whole_key] = replay = rehearse(self.op, self.call, given, named) or _never
            return replay(*values)
        if len(kept) >= _MOST_KEPT:
            kept.clear()
        kept[whole_key] = None
        return None
