"""What users stored with a release opens whole in every later one."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import codegen
from codegen import families
from codegen.compiler import arithmetic
from codegen.kernel.sizes import shape_text
from codegen.toolchain import resources
from codegen.toolchain.prebuilt import Prebuilt
from codegen.toolchain.sources import Source
from codegen.tree import manifest
from tests.support import GENERATED, ROOT, cuspec, edit

RECORD = Path("records/nvrtc-13.0.88/sm_90.json")
PACKED = sorted(ROOT.glob("tests/stored/*/packed/*.npz"))
MANIFESTS = sorted(ROOT.glob("tests/stored/*/manifests/*.json.gz"))


@pytest.fixture(params=sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name)
def stored(request, project):
    shutil.copytree(request.param, project, dirs_exist_ok=True)
    return request.param.name


@pytest.mark.long
def test_the_folder_loads_verifies_and_regenerates_without_force(stored):
    assert codegen.load("kernels").scaled(np.array([3], np.float32)).tolist() == [6]
    count = len(manifest.read(Path("kernels")).kernels)
    # In 0.2.0, a team past the last row read that row's entry, which an output may overwrite.
    has_race = stored == "0.2.0"
    report = json.loads(cuspec("verify", "-j1", "--json", expect=int(has_race)).out)
    assert report["passed"] + report["failed"] == count
    for kernel in report["kernels"]:
        assert bool(kernel["problems"]) == (has_race and "old_grouped" in kernel["name"])
        assert all("race in global memory" in x for x in kernel["problems"])
    shutil.copytree("kernels", "before")
    cuspec("generate")
    if has_race:
        cuspec("verify", "-j1", "--kernels", "old_grouped_f32")
    assert "breaking" not in cuspec("diff", "before", "kernels").out.lower()


def test_records_and_kept_binaries_open(stored):
    assert resources.read_record(RECORD).keys() >= {"old_scaled_f32", "old_scaled_f32_strided"}
    binary = Prebuilt.read(Path("kept")).binary_of(Source.read(Path("kernels"), "unary_f32.cu"))
    assert "old_neg_f32" in binary.read_text()


def test_a_newer_record_is_refused_by_name(stored):
    edit(RECORD, '"format": ', '"format": 9')
    refusal = cuspec("compile", "--resources", "records", "--files", "unary_f32.cu", expect=2)
    assert "record format 9" in refusal.err


def test_a_folder_from_before_correct_rounding_is_held_to_its_own_promise(project, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(arithmetic, "_can_settle", lambda *_: False)
        cuspec("generate", "--ops", "exp", "--dtypes", "f16")
    assert "1 ulp" in cuspec("verify", "-j1").out
    cuspec("generate", "--ops", "exp", "--dtypes", "f16")
    assert "1 ulp" not in cuspec("verify", "-j1").out


@pytest.mark.parametrize("path", PACKED, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_packed_weights_still_multiply(path):
    """`weights` is what NumPy made of the codes and scales that were packed."""
    strips, label, weights = map(np.load(path).get, ("strips", "label", "weights"))
    x = np.random.default_rng(0).normal(size=(3, weights.shape[1])).astype(np.float16)
    product = codegen.load(GENERATED).linear(x, (strips, label), out_dtype="f32")
    assert np.all(abs(product - x @ weights.T) <= 1e-5 * (abs(x) @ abs(weights).T))


def opened(path):
    return manifest.parse(gzip.decompress(path.read_bytes()).decode(), path.name)


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_every_released_kernel_migrates_to_the_parameters_that_it_has_today(path):
    released = opened(path)
    part = {"native": "kernels", "candle": "candle"}[released.target]
    pinned = (ROOT / "tests/released" / path.parts[-3] / f"{part}.txt").read_text().splitlines()
    assert {x.name for x in released.kernels} == {x.split()[1].partition("(")[0] for x in pinned}
    folder = GENERATED if released.target == "native" else ROOT / "tests/golden/candle"
    today = {kernel.name: kernel for kernel in manifest.read(folder).kernels}
    assert [x.name for x in released.kernels if x.parameters != today[x.name].parameters] == []


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_migrated_record_is_what_0_2_0_knew_of_that_kernel(release):
    """0.2.0 worked these out from its own code as it opened each manifest."""
    folder = ROOT / "tests/stored" / release / "manifests"
    known = json.loads(gzip.decompress((folder / "native.records.gz").read_bytes()))
    for kernel in opened(folder / "native.json.gz").kernels:
        rule, arguments = kernel.grid_rule
        parameters = [
            [
                x.name, x.role, x.dtype and x.dtype.name, x.default, x.keyword,
                None if x.shape is None else shape_text(x.shape),
                None if x.value is None else str(x.value),
                x.is_optional, x.holds and x.holds.name, x.zeroed,
            ]
            for x in kernel.parameters
        ]  # fmt: skip
        assert known.pop(kernel.name) == {
            "op": kernel.operation,
            "pattern": kernel.pattern,
            "rule": rule.__name__,
            "args": list(map(str, arguments)),
            "block": kernel.launch.block,
            "res": kernel.tile and kernel.tile.resident_blocks,
            "params": parameters,
        }
    assert known == {}


def test_a_folder_of_format_3_opens_without_asking_any_family(monkeypatch):
    monkeypatch.setattr(families, "by_folder", None)
    kernel = next(x for x in manifest.read(GENERATED).kernels if x.name == "grouped_matmul_bf16")
    assert shape_text(kernel.parameters[5].shape) == "(experts, depth, columns)"
    assert (kernel.operation, kernel.launch.rule) == ("grouped_matmul", "tiles")
