"""What a release offered, every later one offers. Never rewrite a pinned file."""

from pathlib import Path

import pytest

from tests.released.interface import PARTS

PINNED = sorted(Path(__file__).parent.glob("*/*.txt"))


@pytest.mark.parametrize("pinned", PINNED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_nothing_released_is_gone_or_changed(pinned):
    released = set(pinned.read_text().splitlines())
    assert len(released) > 50
    assert sorted(released - set(PARTS[pinned.stem]())) == []


def test_every_part_is_pinned():
    assert {path.stem for path in PINNED} == PARTS.keys()
