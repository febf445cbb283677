"""Philox, `uniform` and stochastic rounding."""

import numpy as np
import pytest

import codegen
from codegen.formats.dtypes import BY_NAME
from codegen.graph.randomness import philox
from tests.support import cuspec, write_spec

SPECS = """
from codegen import Seed, elementwise, uniform

@elementwise(dtypes="f32 f64")
def noise(x, *, seed: Seed):
    return uniform(seed) + x, uniform(seed)

@elementwise(dtypes="f32")
def rounded(x, *, seed: Seed):
    formats = ("bf16", "f16", "f8e4m3", "f8e5m2", "f4e2m1")
    results = {name: x.to(name, seed=seed) for name in formats}
    return results | {"saturated": x.to("f8e4m3", saturate=True, seed=seed)}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("random")
    (root / "ops.py").write_text(SPECS)
    cuspec("generate", "--specs", root / "ops.py", "--out", root / "generated")
    return root / "generated"


@pytest.fixture
def own(folder, backend):
    return codegen.load(folder, backend)


@pytest.mark.parametrize(
    ("counter", "key", "words"),
    [
        ((0,) * 4, (0, 0), "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ((2**32 - 1,) * 4, (2**32 - 1,) * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        ((0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344), (0xA4093822, 0x299F31D0), "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)  # fmt: skip
def test_the_known_answers_of_random123(counter, key, words):
    assert [int(x) for x in philox(counter, key)] == [int(x, 16) for x in words.split()]


def test_the_kernels_verify(folder, backend):
    assert "9 passed" in cuspec("verify", folder, "--backend", backend).out


def test_bits_follow_from_the_seed_and_the_position_alone(own):
    zeros, seed = np.zeros((7, 1001), np.float32), 2**64 - 1
    first, second = own.noise(zeros, seed=seed)
    assert own.noise(zeros, seed=0)[0][0, :2].tolist() == [0x6627E8 / 2**24, 0xE169C5 / 2**24]
    wider = np.zeros((7, 1004), np.float32)[:, 1:-2]
    for x in (zeros.ravel(), wider, np.asfortranarray(zeros), zeros.astype(float)):
        assert own.noise(x, seed=-1)[0].ravel().tolist() == first.ravel().tolist()
    for other in (second, own.noise(zeros, seed=seed - 2**32)[0]):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.05


@pytest.mark.parametrize("name", ["bf16", "f16", "f8e4m3", "f8e5m2", "f4e2m1"])
def test_rounding_is_unbiased_and_keeps_what_fits(own, name):
    dtype, count = BY_NAME[name], 1 << 14
    last = dtype.layout.largest_code
    codes = np.array([0, 1, 2**dtype.layout.mantissa_bits - 1, last // 2, last - 1], dtype.unsigned)
    low, high = (x.view(dtype.numpy).astype(float)[:, None] for x in (codes, codes + 1))
    for sign, share in ((1, 0.25), (-1, 0.8125), (1, 1 / 64), (-1, 0), (1, 1)):
        x = np.float32(sign * (low + share * (high - low))).repeat(count, 1)
        got = sign * getattr(own.rounded(x, seed=5), name).astype(float)
        assert ((got == low) | (got == high)).all()
        room = 4.5 * np.sqrt(share * (1 - share) / count)
        assert (abs((got == high).mean(1) - share) <= room).all()


def test_rounding_follows_the_overflow_rule(own):
    found = own.rounded(np.float32([[464], [1e9], [-np.inf], [np.nan]]).repeat(256, 1), seed=1)

    def seen(values):
        return [sorted({str(float(x)) for x in row}) for row in values]

    assert seen(found.f8e4m3) == [["448.0", "nan"], ["nan"], ["nan"], ["nan"]]
    assert seen(found.saturated) == [["448.0"], ["448.0"], ["-448.0"], ["nan"]]
    assert seen(found.f16) == [["464.0"], ["inf"], ["-inf"], ["nan"]]
    assert seen(found.f4e2m1[:3]) == [["6.0"], ["6.0"], ["-6.0"]]


def test_rounding_to_f32_by_a_seed_keeps_updates_that_f32_would_lose(project, backend):
    spec = "@elementwise(dtypes='f32')\ndef op(w, *, seed: Seed):\n    return (w + 1e-8).to('f32', seed=seed)"
    assert "op computes in f64" in cuspec("generate", "--specs", write_spec(spec)).out
    moved = (
        codegen.load("generated", backend).op(np.ones(100_000, np.float32), seed=1).astype(float)
        - 1
    )
    assert set(moved) == {0, 2**-23} and moved.mean() == pytest.approx(1e-8, rel=0.05)


@pytest.mark.parametrize(
    ("head", "result", "words"),
    [
        ("x, *, seed", "x * uniform(seed)", "annotated so: *, seed: Seed"),
        ("x, seed: Seed", "x", "Seed is for a scalar"),
        ("x, *, seed: Seed", "x.to('i8', seed=seed)", "seed= rounds to floats, not to i8"),
    ],
)
def test_a_misused_seed_is_refused(project, head, result, words):
    write_spec(
        f"from codegen import Seed, uniform\n@elementwise\ndef op({head}):\n    return {result}\n"
    )
    assert words in cuspec("generate", "--specs", "ops.py", expect=2).err
