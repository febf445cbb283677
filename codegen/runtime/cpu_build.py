"""Builds unmodified `.cu` files into shared libraries with g++."""

import functools
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from codegen.runtime import races
from codegen.runtime.guards import Disguise, with_marks
from codegen.runtime.ptx import with_stand_ins
from codegen.toolchain import cache, scratch, toolkits
from codegen.toolchain.capabilities import Version
from codegen.toolchain.compiler import run_compiler
from codegen.toolchain.host_code import host_compiler
from codegen.toolchain.sources import Source

THUNK_PREFIX = "cuspec_thread_"
_SUPPORT = Path(__file__).with_name("cpu_support")
_COMMON_FLAGS = ("-std=c++17", "-fPIC", "-U_FORTIFY_SOURCE")  # fibers jump between stacks
_KERNEL_FLAGS = (
    "-O1",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fsanitize=alignment",
    "-fno-sanitize-recover=alignment",
    "-fwhole-program",  # drops what no thunk reaches, such as a foreign file's host code
    "-fvisibility-inlines-hidden",
    "-fno-gnu-unique",  # or two libraries would share the statics that stand for shared memory
)
# These undo the race detector's flags. The macro keeps the precompiled prelude valid. Such a build
# runs few cases, so -Og saves more in compiling than it costs.
_UNWATCHED_FLAGS = ("-fno-sanitize=thread", "-D__SANITIZE_THREAD__=1", "-g0", "-Og")
DYNAMIC_SHARED = re.compile(
    r"extern\s+(?:__align__\(.*?\)\s*)?__shared__\s+(?:__align__\(.*?\)\s*)?([\w: ]+?)\s+(\w+)\[\];"
)


@functools.lru_cache(maxsize=1024)
def _for_host(name: str, text: str) -> str:
    """g++ knows neither PTX, nor launches, nor dynamic shared memory. Lines keep their numbers."""
    text = with_marks(name, with_stand_ins(name, text))
    text = re.sub(r"<<<[^;]*?>>>", lambda found: "\n" * found[0].count("\n"), text)
    return DYNAMIC_SHARED.sub(r"\1* \2 = reinterpret_cast<\1*>(cuspec_cpu::dynamic_shared);", text)


class CpuCompiler:
    def __init__(self, toolkit: str | None, watches_races: bool) -> None:
        self._program = program = host_compiler()
        self._includes = toolkits.host_includes(toolkit)
        release = subprocess.run([program, "-dumpfullversion"], capture_output=True, text=True)
        self.description = f"{Path(program).name} {release.stdout.strip()}"
        self._flags, self._kernel_flags = [*_COMMON_FLAGS], [*_KERNEL_FLAGS]
        self._units = ["scheduler.cpp"]
        if watches_races:
            self._flags += races.COMMON_FLAGS
            self._kernel_flags += races.kernel_flags(release.stdout)
            self._units.append("races.cpp")
        support = [path.read_bytes() for path in sorted(_SUPPORT.iterdir())]
        headers = [
            path.read_bytes() for x in self._includes for path in sorted(x.glob("cuda_[bf]*"))
        ]
        self._key = cache.key_of(
            self.description, self._flags, self._kernel_flags, support, headers
        )

    @functools.cached_property
    def toolkit(self) -> Version:
        """The release of CUDA that the headers are from."""
        headers = (path for x in self._includes for path in x.glob("cuda_runtime_api.h"))
        number = int(re.findall(r"#define CUDART_VERSION +(\d+)", next(headers).read_text())[0])
        return number // 1000, number % 1000 // 10

    def preprocess(self, text: str) -> str:
        """Errors do not stop it; they are for the build of the whole source to report."""
        with scratch.folder() as workplace:
            Path(workplace, "outline.cpp").write_text(text, encoding="utf-8")
            command = [self._program, *self._flags, "-E", "-P", "-w", "outline.cpp"]
            return scratch.run([*command, "-fno-diagnostics-show-caret"], workplace)[1]

    @functools.cached_property
    def _kernel_command(self) -> list[str]:
        includes = [f"-isystem{x}" for folder in self._includes for x in (folder, folder / "cccl")]
        return [self._program, *self._flags, *self._kernel_flags, *includes]

    @functools.cached_property
    def support(self) -> Path:
        """A folder with the scheduler's library and the precompiled prelude."""

        def fill(folder: Path) -> None:
            shutil.copytree(_SUPPORT, folder, dirs_exist_ok=True)
            library = [self._program, *self._flags, "-O2", "-shared", "-fcf-protection=none"]
            name = f"libscheduler-{self._key[:8]}.so"
            commands = (
                [*library, f"-Wl,-soname,{name}", *self._units, "-lrt", "-o", "scheduler.so"],
                [*self._kernel_command, "-xc++-header", "prelude.h"],
            )
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda x: run_compiler(x, folder, "the cpu back end"), commands))

        return cache.folder_for("cpu", self._key, fill)

    def build_library(
        self,
        source: Source,
        parameter_sizes: Mapping[str, Sequence[int]],
        disguise: Disguise | None,
        is_watched: bool,
    ) -> Path:
        """The file's kernels, each behind a function that takes its arguments as a `void**`."""
        source = Source(source.path, {x: _for_host(x, text) for x, text in source.texts.items()})
        macros = disguise.macros(self.toolkit) if disguise else ""
        thunks = f'{macros}#include "{source.path}"\n' + "".join(
            f'extern "C" [[gnu::used]] void {THUNK_PREFIX}{name}(void** arguments) '
            f"{{ cuspec_cpu::call<{', '.join(map(str, sizes))}>({name}, arguments); }}\n"
            for name, sizes in parameter_sizes.items()
        )

        flags = () if is_watched or "races.cpp" not in self._units else _UNWATCHED_FLAGS

        def fill(folder: Path) -> None:
            prelude = [*flags, "-include", str(self.support / "prelude.h")]
            # Linked without the sanitizer's library: the scheduler handles its one report.
            link = [
                self._program,
                "-shared",
                "-Wl,-Bsymbolic,--no-undefined,--wrap=pow,--wrap=powf,--wrap=__assert_fail",
                "thunks.o",
            ]
            with scratch.folder() as workplace:
                source.copy_to(workplace)
                Path(workplace, "thunks.cpp").write_text(thunks)
                for command in (
                    [*self._kernel_command, *prelude, "-c", "thunks.cpp"],
                    [*link, str(self.support / "scheduler.so"), "-o", str(folder / "kernels.so")],
                ):
                    run_compiler(command, workplace, source.path)

        return (
            cache.folder_for("cpu", cache.key_of(self._key, source.digest, thunks, flags), fill)
            / "kernels.so"
        )
