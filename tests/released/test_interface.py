"""What a release offered, every later one offers. Never rewrite a pinned file."""

from pathlib import Path

import pytest

from tests.released.interface import PARTS
from tests.support import GENERATED, host_compiler

PINNED = sorted(Path(__file__).parent.glob("*/*.txt"))


@pytest.mark.parametrize("pinned", PINNED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_nothing_released_is_gone_or_changed(pinned):
    released = set(pinned.read_text().splitlines())
    assert len(released) > 50
    assert sorted(released - set(PARTS[pinned.stem]())) == []


def test_every_part_is_pinned():
    assert {path.stem for path in PINNED} == PARTS.keys()


@pytest.mark.parametrize("pinned", [x for x in PINNED if x.stem == "launchers"], ids=str)
def test_each_launcher_can_be_kept_as_a_function_of_its_released_type(pinned, tmp_path):
    uses = (
        f"{{ cudaError_t (*typed)({types} = launch::{name}; typed = &launch::{name}; keep(launch::{name}); }}\n"
        for name, types in (line.split("(", 1) for line in pinned.read_text().splitlines())
    )
    (tmp_path / "main.cpp").write_text(
        '#include "cuspec/launch.h"\nnamespace launch = cuspec::launch;\n'
        f"template <class F> void keep(F) {{}}\nint main() {{\n{''.join(uses)}}}"
    )
    host_compiler("-fsyntax-only", f"-I{GENERATED}", tmp_path / "main.cpp")
