"""The object that `codegen.load` returns."""

import contextlib
import importlib
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from codegen import targets
from codegen.checkpoints.packing import pack_checkpoint, unpack_checkpoint
from codegen.errors import InputError, MachineError, unknown
from codegen.kernel.record import Kernel
from codegen.runtime.backends import open_device
from codegen.runtime.cache import PYTORCH, PlanCache, key_of
from codegen.runtime.call import BACKWARD_KEYS, LOADED, LoadedOp, Op
from codegen.runtime.device import DeviceOptions
from codegen.runtime.interface import result_type
from codegen.runtime.launches import Runner
from codegen.runtime.tensors import device_arrays
from codegen.text.reading import display
from codegen.toolchain import cache
from codegen.tree import journal
from codegen.tree.folder import Folder
from codegen.tree.lock import locked


class UnknownOpError(InputError, AttributeError):
    pass


def _docstring(op: Op) -> str:
    interface = op.interface
    facts = (
        f"Gives: {', '.join(interface.output_names) or 'nothing'}\nDtypes: {interface.dtype_names}"
    )
    summary = op.manifest.summaries.get(op.name)
    return "\n\n".join(filter(None, (summary, interface.form.remark, facts)))


def _caller(op: Op, op_key: str, plans: PlanCache, is_traceable: bool) -> Callable[..., Any]:
    name, outputs = op.name, op.interface.output_names
    gives, written = result_type(outputs), op.interface.written_arguments

    def trace(given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        from codegen.runtime.compiled import traced

        return traced(op_key, name, outputs, gives, written, given, named)

    def function(*given: Any, **named: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and is_traceable and torch.compiler.is_dynamo_compiling():
            return trace(given, named)
        names = None if torch is None else PYTORCH.names
        if names is not None and is_traceable:
            is_recorded = names.modes._is_in_torch_dispatch_mode  # by export or make_fx
            if is_recorded or names.forward_ad._current_level >= 0 or names.is_in_torch_func():
                return trace(given, named)
        slots = [*given, *named.values()] if named else [*given]
        key = key_of(names, named, slots)
        for runner in plans.runners.get(key, ()):
            if (result := runner.run(slots)) is not None:
                return result
            del slots[len(given) + len(named) :]
        if names and is_traceable and names.is_tracing():  # its keys match no plan's
            return trace(given, named)
        if key is None and torch and torch.is_grad_enabled():
            tracked = [x for x in device_arrays(slots) if getattr(x, "requires_grad", False)]
            if tracked:
                from codegen.runtime.compiled import call_with_autograd

                return call_with_autograd(op_key, tracked, given, named)
        runner = Runner(op.plan(given, named), op.device)
        if key is not None and runner.plan.library.plans_are_reusable:
            plans.keep(key, runner)
        return runner.run(slots)

    def without_result(*given: Any, **named: Any) -> None:
        function(*given, **named)

    return function if outputs else without_result


def _function(op: Op, folder_key: str) -> Callable[..., Any]:
    op_key, plans = f"{folder_key} {op.name}", PlanCache()
    function = _caller(op, op_key, plans, is_traceable=True)
    function.__name__ = function.__qualname__ = op.name
    function.__doc__, function.__dict__["__signature__"] = _docstring(op), op.interface.signature
    LOADED[op_key] = LoadedOp(op, function, _caller(op, op_key, plans, is_traceable=False))
    if forward := op.kernels[0].gradient_of:
        BACKWARD_KEYS[f"{folder_key} {forward}"] = op_key
    return function


class Kernels:
    """Has one method for each op in the folder."""

    pack_checkpoint = staticmethod(pack_checkpoint)
    unpack_checkpoint = staticmethod(unpack_checkpoint)

    def __init__(self, folder: str | Path, backend: str, copy: bool = True) -> None:
        if not isinstance(copy, bool):
            raise InputError(f"copy must be True or False, not {copy!r}")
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
        self._ops = {
            name: Op(name, group, manifest, device, may_copy=copy) for name, group in by_op.items()
        }
        self._title = f"{len(by_op)} ops from '{display(folder)}', on {backend}"
        digests = sorted((path, sorted(x)) for path, x in manifest.files.items())
        # The key is the same in every process.
        folder_key = f"{cache.key_of(digests)}{'' if copy else '-uncopied'} {backend}"
        # These are there from the start, since torch.compile could not trace their making.
        vars(self).update(
            (x.name, _function(x, folder_key)) for x in self._ops.values() if x.kernels[0].operation
        )
        if "torch" in sys.modules:  # so that torch.export.load finds the operators
            with contextlib.suppress(MachineError):  # a call with a tensor says that it is too old
                importlib.import_module("codegen.runtime.compiled")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._ops:
            raise UnknownOpError(unknown("op", name, self._ops).message)
        return _function(self._ops[name], "")  # which says why it cannot be called

    def __repr__(self) -> str:
        return f"<cuspec: {self._title}>"

    def __dir__(self) -> list[str]:
        return sorted(self._ops)
