"""A folder of kept binaries, which another machine can verify and time without compiling."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from codegen.errors import InputError, Location
from codegen.textfile import display, read_text
from codegen.toolchain.compiler import Build, Compiled
from codegen.toolchain.sources import Source

FORMAT = 1
_INDEX = "build.json"


@dataclass(frozen=True)
class Prebuilt:
    folder: Path
    build: str
    emit: str
    digests: dict[str, str]  # of the source that each binary came from

    @staticmethod
    def read(folder: Path) -> "Prebuilt":
        location = Location(display(folder / _INDEX))
        if not (folder / _INDEX).is_file():
            inner = sorted(display(index.parent) for index in folder.glob(f"*/{_INDEX}"))
            if len(inner) == 1:
                return Prebuilt.read(Path(inner[0]))
            hint = f"name one of {', '.join(inner)}" if inner else "use `cuspec compile --keep`"
            raise InputError(f"'{display(folder)}' is not a folder of kept binaries; {hint}")
        try:
            index = json.loads(read_text(folder / _INDEX))
            if index["format"] <= FORMAT:
                return Prebuilt(folder, index["build"], index["emit"], dict(index["sources"]))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"it is damaged ({error})", location) from None
        raise InputError(f"it has format {index['format']}; upgrade cuspec", location)

    def binary_of(self, source: Source) -> Path:
        path = self.folder / Path(source.path).with_suffix(f".{self.emit}")
        if self.digests.get(source.path) != source.digest or not path.is_file():
            raise InputError(
                f"'{display(self.folder)}' holds no binary of {source.path} as it is now; "
                "run `cuspec compile --keep` again"
            )
        return path


def keep(parent: Path, build: Build, outputs: list[tuple[Source, Compiled]]) -> Path:
    """Copies a build's binaries to a folder of their own, beside those of earlier shards."""
    name = "-".join([build.toolkit.compiler, *map(str, build.archs), build.emit])
    folder = parent / (name + "".join(f"-{flag.strip('-_')}" for flag in build.flags))
    digests = Prebuilt.read(folder).digests if (folder / _INDEX).exists() else {}
    folder.mkdir(parents=True, exist_ok=True)
    for source, compiled in outputs:
        shutil.copyfile(compiled.path, folder / Path(source.path).with_suffix(f".{build.emit}"))
        digests[source.path] = source.digest
    index = {"format": FORMAT, "build": str(build), "emit": build.emit, "sources": digests}
    (folder / _INDEX).write_text(json.dumps(index, indent=2) + "\n")
    return folder
