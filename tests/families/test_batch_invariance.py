"""`batch_invariant`: a row gives the same bits in any batch, and `verify` notices if it does not."""

import numpy as np
import pytest

import codegen
from codegen.errors import InputError
from codegen.verify.cases import shifted
from tests.support import assert_same, cuspec, edit

RNG = np.random.default_rng(0)


def generate(project, kernels, is_invariant=True):
    setting = f"batch_invariant = {str(is_invariant).lower()}"
    (project / "cuspec.toml").write_text(f'kernels = "{kernels}"\n{setting}\n')
    cuspec("generate")
    return project / "generated"


@pytest.mark.parametrize("is_invariant", [False, True])
def test_a_row_alone_gives_the_bits_that_it_has_in_a_batch(project, backend, is_invariant):
    k = codegen.load(generate(project, "rms_norm_f32", is_invariant), backend)
    x = RNG.normal(size=(600, 2048)).astype(np.float32)
    together = k.rms_norm(x)
    alone = [place(x[i : i + 1]) for place in (np.copy, shifted) for i in range(20)]
    are_same = [(k.rms_norm(row) == together[i % 20]).all() for i, row in enumerate(alone)]
    assert all(are_same) == is_invariant


def test_a_broadcast_does_not_change_the_bits_of_wide_rows(project, backend):
    k = codegen.load(generate(project, "add_rms_norm_f32_wide,add_rms_norm_f32_broadcast"), backend)
    x, residual = (
        RNG.normal(size=(2, 3, 20_000)).astype(np.float32),
        RNG.normal(size=(2, 1, 20_000)).astype(np.float32),
    )
    assert_same(k.add_rms_norm(x, residual)[0][1, 2], k.add_rms_norm(x[1, 2], residual[1, 0])[0])


def test_verify_checks_the_promise(project):
    folder = generate(project, "softmax_f32")
    cuspec("verify")
    edit(folder / "cuspec/rows.cuh", "!Formula::is_invariant && count", "count")
    assert "despite batch_invariant" in cuspec("verify", expect=1).out


@pytest.mark.slow
def test_other_formulas_keep_it(project):
    generate(
        project,
        "layer_norm_bf16*,cross_entropy_bf16*,add_rms_norm_fp8_bf16*,cumsum_f32,rms_norm_backward_bf16*,linear_fp8_block_medium_bf16*",
    )
    cuspec("verify", "--arch", "sm_90a")


def test_linear_does_not_split_its_depth(project):
    k = codegen.load(generate(project, "linear_int4_medium_f16_u8"), "cpu")
    layer = {
        "qweight": np.zeros((256, 1), "i4"),
        "qzeros": np.zeros((2, 1), "i4"),
        "scales": np.ones((2, 8), "f2"),
    }
    with pytest.raises(InputError, match="with batch_invariant the depth is not split"):
        k.linear(np.ones((1, 256), "f2"), k.pack_checkpoint(layer), splits=2)


@pytest.mark.parametrize("key", ["batch_invariant", "dependent_launch"])
def test_the_candle_target_refuses_the_key(project, key):
    (project / "cuspec.toml").write_text(f'target = "candle"\n{key} = true\n')
    assert f"{key} does not apply" in cuspec("generate", expect=2).err
