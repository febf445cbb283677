"""A source file with all that it includes, read once, so that a build matches its cache key."""

import contextlib
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path

from codegen.errors import CompileError
from codegen.kernel.stored import KERNEL_HEAD
from codegen.toolchain import cache
from codegen.tree.includes import with_includes

# The `extern "C"` of a kernel's definition, and the kernel's name.
_KERNEL_LINKAGE = re.compile(rf'^extern "C" (?={KERNEL_HEAD}[^;{{]*\{{)', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    path: str  # within its folder
    texts: dict[str, str]

    @staticmethod
    def read(folder: Path, path: str) -> "Source":
        return Sources(folder).of(path)

    @property
    def digest(self) -> str:
        return cache.key_of(self.path, sorted(self.texts.items()))

    def with_only(self, kernels: Container[str]) -> "Source":
        """The other kernels become templates, for which a compiler makes no code.

        No text is dropped, so lines keep their numbers and edits by hand keep their effect.
        """

        def head(found: re.Match[str]) -> str:
            return found[0] if found[1] in kernels else "template <class = void> "

        return Source(self.path, {x: _KERNEL_LINKAGE.sub(head, y) for x, y in self.texts.items()})

    def copy_to(self, folder: Path) -> None:
        for name, text in self.texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")


class Sources:
    """A folder's files, each as it was when first read. Those in `paths` are read at once."""

    def __init__(self, folder: Path, paths: Iterable[str] = ()) -> None:
        self._folder = folder
        self._texts: dict[str, str] = {}
        for path in paths:
            with contextlib.suppress(OSError):  # it matters only if a kernel needs it
                self._text(path)

    def _text(self, name: str) -> str:
        if name not in self._texts:
            self._texts[name] = (self._folder / name).read_text(encoding="utf-8", errors="replace")
        return self._texts[name]

    def of(self, path: str) -> Source:
        def text_of(name: str) -> str:
            if name.startswith(("../", "/")):
                raise CompileError(f"{path} includes {name}, which is outside its folder")
            try:
                return self._text(name)
            except OSError as error:
                raise CompileError(f"{path} needs {name}: {error.strerror}") from None

        return Source(path, with_includes(path, text_of))
