"""The object that `codegen.load` returns."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from codegen import families, targets
from codegen.errors import InputError, unknown
from codegen.kernel.record import Kernel
from codegen.runtime.backends import open_device
from codegen.runtime.call import Op
from codegen.runtime.device import DeviceOptions
from codegen.textfile import display
from codegen.tree import journal
from codegen.tree.folder import Folder
from codegen.tree.lock import locked


class UnknownOpError(InputError, AttributeError):
    pass


class ArgumentsError(InputError, TypeError):
    pass


def _checked(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Arguments that do not fit the signature raise our own error, which names the op."""

    @functools.wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        try:
            return function(*given, **named)
        except TypeError:
            signature = inspect.signature(function)
            try:
                signature.bind(*given, **named)
            except TypeError as error:
                takes = ", ".join(signature.parameters)
                raise ArgumentsError(f"{name}: {error}; it takes ({takes})") from None
            raise

    return call


class Kernels:
    """Has one method for each op in the folder."""

    def __init__(self, folder: str | Path, backend: str) -> None:
        folder = Path(folder).absolute()
        # The sources are read now, so that they go with this manifest whenever they are compiled.
        with locked(folder):
            manifest = Folder(folder).manifest
            if not targets.part(manifest.target, "kernels").IS_LOADABLE:
                raise InputError(
                    f"this folder holds kernels for {manifest.target}, which calls them itself; "
                    "load takes one of the native target"
                )
            if (folder / journal.FILE_NAME).exists():
                raise InputError(f"'{display(folder)}' is half written; run `cuspec generate`")
            device = open_device(folder, manifest, DeviceOptions(backend))
        by_op: dict[str, list[Kernel]] = defaultdict(list)
        for kernel in manifest.kernels:
            by_op[kernel.op].append(kernel)
        self._ops = {name: Op(name, group, manifest, device) for name, group in by_op.items()}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._ops:
            raise UnknownOpError(unknown("op", name, self._ops).message)
        op = self._ops[name]
        call = families.lookup("calls", op.kernels[0])
        function: Any = functools.partial(call, op)
        if hasattr(call, "signature"):  # its parameters are a spec's own
            function.__signature__ = call.signature(op)
        return _checked(name, function)

    def __dir__(self) -> list[str]:
        return sorted(self._ops)
