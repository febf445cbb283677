"""Selection against plain Python, and the values of bugs that engines have had."""

import math
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import codegen
from codegen.errors import InputError
from codegen.families.rows.maker import Maker
from codegen.graph import choices
from tests.support import ROOT, assert_same, cuspec, edit, write_spec

SPECS = Path(__file__).with_name("selection_specs.py")
rng = np.random.default_rng(0)
nan, inf = np.nan, np.inf


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("selection") / "generated"
    specs = (SPECS, ROOT / "docs/examples/engine_specs.py")
    routers = "route_gpt_oss,route_qwen,route_deepseek,sample_min_p"
    own = "biased_router,top_five,members,draw,noise,running,merits,sample,cumsum"
    cuspec(
        "generate", "--specs", *specs, "--ops", f"{routers},{own}", "--dtypes", "f32", "--out", out
    )
    return out


@pytest.fixture(scope="module")
def k(folder, backend):
    return codegen.load(folder, backend, copy=False)


def f32(values):
    return np.array(values, "f4")


def in_order(row):
    return sorted(
        range(len(row)),
        key=lambda i: (not math.isnan(row[i]), -row[i] if row[i] == row[i] else 0, i),
    )


def softmax(x):
    odds = np.exp(x - x.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def test_a_bias_steers_the_choice_and_not_the_weights(k):
    weights, ids = k.biased_router(f32([[2, 1, 0, -1]]), f32([0, 0, 0, 1]))
    assert ids.tolist() == [[3, 0]] and ids.dtype == "i4"
    np.testing.assert_allclose(weights, [[0.233915, 0.766085]], atol=1e-6)


@pytest.mark.parametrize("width", [5, 33, 1500])
def test_ties_nan_and_infinities_in_topk(k, width):
    x = f32(
        rng.choice(
            [nan, inf, -inf, 0.0, -0.0, 1, 2], (9, width), p=[0.01, 0.01, 0.18, 0.2, 0.2, 0.2, 0.2]
        )
    )
    x[0], x[1] = nan, -inf
    values, ids = k.top_five(x)
    assert ids.tolist() == [in_order(row)[:5] for row in x]
    assert_same(values, np.take_along_axis(x, ids, -1) + f32(0))


def test_a_row_shorter_than_k_is_refused(k):
    with pytest.raises(InputError, match="top_five: columns is 4, and must be at least 5"):
        k.top_five(f32([[1, 2, 3, 4]]))


@pytest.mark.parametrize("width", [1, 50, 13_000])
def test_members_where_every_sum_is_exact(k, width):
    counts, shares = [0, 1, 9, width // 2, width, width + 1], [0, 0.25, 0.5, 0.875, 1, 0.125]
    x = f32(rng.integers(-3, 9, (6, width)))
    in_k, in_p, least = k.members(x, np.array(counts, "i4"), f32(shares))
    assert least.tolist() == x.argmin(-1).tolist()
    for row, count, share, by_count, by_share in zip(x, counts, shares, in_k, in_p, strict=True):
        assert np.flatnonzero(by_count).tolist() == sorted(in_order(row)[:count])
        order = in_order(abs(row))
        fewest = 1 + int(np.argmax(abs(row)[order].cumsum() >= share * abs(row).sum()))
        assert np.flatnonzero(by_share).tolist() == sorted(order[:fewest])


def test_a_weight_of_zero_is_never_drawn(k):
    seeds = rng.integers(-(2**63), 2**63, 1200)
    drawn = k.draw(f32([[1 / 12] * 12 + [0] * 20]), seeds)
    assert set(drawn.tolist()) == set(range(12))
    assert k.draw(f32([[0, 1], [0, 1e-45], [0, 0], [nan, nan]]), seeds[:1]).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("bits", ["0u", "~0u"])
def test_nor_is_it_at_the_ends_of_the_random_numbers(project, backend, bits):
    cuspec("generate", "--specs", SPECS, "--ops", "draw")
    edit("generated/cuspec/draw.cuh", "bits[lane]", f"bits[lane] * 0 + {bits}")
    weights = f32([[0, 1] + [0] * 14, [1 / 12] * 12 + [0] * 4])
    assert codegen.load(backend=backend).draw(weights, np.zeros(1, "i8")).tolist() == [1, 0]


def test_a_request_s_numbers_do_not_depend_on_its_place(k):
    seeds, zeros = np.array([7, -3, 7]), np.zeros((3, 9), "f4")
    numbers = k.noise(zeros, seeds)
    assert (numbers[0] == numbers[2]).all() and len({*numbers[:2].flat}) == 18
    weights = f32(rng.random((3, 5000)))
    assert k.draw(weights, seeds)[2] == k.draw(weights[2], seeds[2:])[0]


def sampled(k, logits, temperature, top_k, top_p, count):
    limits = f32([temperature]), np.array([top_k], "i4"), f32([top_p])
    return k.sample(f32(logits), *limits, np.arange(count))


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "odds"),
    [
        (1, 0, 1, [1, 4, 2, 8, 1, 0]),
        (0.5, -1, 1, [1, 16, 4, 64, 1, 0]),
        (1, 4, 1, [1, 4, 2, 8, 0, 0]),
        (1, 0, 0.8, [0, 4, 2, 8, 0, 0]),
        (1, 3, 0.8, [0, 4, 0, 8, 0, 0]),
        (1, 0, 0, [0, 0, 0, 1, 0, 0]),
        (0, 0, 1, [0, 0, 0, 1, 0, 0]),
    ],
)
def test_the_distribution_of_tokens(k, temperature, top_k, top_p, odds):
    logits, count = [*np.log([1, 4, 2, 8, 1]), -inf], 1000
    seen = np.bincount(sampled(k, logits, temperature, top_k, top_p, count), minlength=6)
    shares = np.divide(odds, sum(odds))
    assert (abs(seen - count * shares) <= 4.5 * np.sqrt(count * shares * (1 - shares))).all(), seen


def test_a_spoiled_row_gives_a_token_and_spoils_no_other(k):
    logits = f32(rng.normal(size=(5, 300)))
    clean = sampled(k, logits, 1, 20, 0.9, 5)
    logits[1, 7], logits[2], logits[3, 9] = nan, -inf, inf
    drawn = sampled(k, logits, 1, 20, 0.9, 5)
    assert ((drawn >= 0) & (drawn < 300)).all() and drawn[3] == 9
    assert drawn[[0, 4]].tolist() == clean[[0, 4]].tolist()
    assert sampled(k, logits, 0, 0, 1, 5).tolist() == logits.argmax(-1).tolist()


def test_min_p(k):
    drawn = k.sample_min_p(f32(np.log([1, 10, 3, 1.9])), f32([0.2]), np.arange(200))
    assert set(drawn.tolist()) == {1, 2}


@pytest.mark.parametrize("shape", [(3, 7), (2, 4100), (1, 3, 9000)])
def test_the_running_sum_and_its_gradient(k, shape):
    x, dy = (f32(rng.integers(-4, 5, shape)) for _ in range(2))
    assert (k.cumsum(x) == x.cumsum(-1)).all()
    from_the_end = (dy * x)[..., ::-1].cumsum(-1)[..., ::-1]
    assert (k.running_backward(dy, x) == from_the_end + dy * x.cumsum(-1)).all()


def test_the_gradient_of_a_group_s_largest(k):
    x = f32([[1, 5, 5, 5, 0, 2, 9]])
    assert k.merits(x).tolist() == [[10, 9]]
    assert k.merits_backward(f32([[2, 3]]), x).tolist() == [[0, 2, 2, 0, 0, 0, 3]]


def test_the_routers_of_gpt_oss_and_qwen(k):
    logits = f32(rng.normal(size=(20, 128)))
    order = np.argsort(-logits, -1)
    for route, count in ((k.route_gpt_oss, 4), (k.route_qwen, 8)):
        weights, ids = route(logits)
        assert (ids == order[:, :count]).all()
        np.testing.assert_allclose(weights, softmax(np.take_along_axis(logits, ids, -1)), 1e-5)


def test_the_router_of_deepseek(k, folder):
    logits, bias = f32(rng.normal(size=(20, 256))), f32(rng.normal(0, 0.1, 256))
    scores = 1 / (1 + np.exp(-logits.astype(float)))
    merits = np.sort((scores + bias).reshape(20, 8, 32))[..., -2:].sum(-1)
    is_kept = (merits >= np.sort(merits)[:, -4:-3]).repeat(32, -1)
    weights, ids = k.route_deepseek(logits, bias)
    assert (ids == np.argsort(-np.where(is_kept, scores + bias, -inf))[:, :8]).all()
    chosen = np.take_along_axis(scores, ids, -1)
    np.testing.assert_allclose(weights, chosen / chosen.sum(-1, keepdims=True), 1e-5)
    logits[3, 100] = nan
    spoiled = k.route_deepseek(logits, bias).ids
    assert len(set(spoiled[3]) & set(range(256))) == 8 and (spoiled[4:] == ids[4:]).all()
    text = (folder / "engine_specs_f32.cu").read_text()
    formula = text[text.index("struct RouteDeepseek256") :].partition("\n}\n")[0]
    assert formula.count("\n") < 150 and formula.count("sigmoid(") == 2


def test_a_router_trains_as_in_pytorch(torch, k, backend):
    def plain(logits):
        best, ids = logits.topk(4)
        return best.softmax(-1), ids

    def trained(route):
        torch.manual_seed(0)
        x, worth, weight = (
            torch.randn(shape).to(backend) for shape in ((24, 8), (24, 32), (8, 32))
        )
        weight, losses = weight.requires_grad_(), []
        for _ in range(8):
            weights, ids = route(x @ weight)
            losses.append(-(weights * worth.gather(1, ids.long())).sum())
            weight.data -= 0.1 * torch.autograd.grad(losses[-1], weight)[0]
        assert losses[-1] < losses[0] - 1
        return weight

    torch.testing.assert_close(trained(k.route_gpt_oss), trained(plain), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x.topk(33)", "constant k from 1 to 32"),
        ("x.topk(n)", "constant k"),
        ("x[:3].topk(4)", "3 columns has no 4 largest"),
        ("x.topk(5, group=4).values.sum()", "group of 4 has no 5"),
        ("x.topk(2, group=4).ids", "only the sum"),
        ("x.in_top_k(n)", "must be an integer"),
        ("x.in_top_p(x)", "one number for each row"),
        ("x.sample(n)", "a seed must be"),
        ("n.argmax()", "needs a value for each element"),
        ("x.cumsum()[4:]", "cumsum() cannot"),
    ],
)
def test_a_wrong_formula_is_refused_at_its_line(project, line, words):
    spec = write_spec(f"@rowwise(dtypes='f32')\ndef f(x, n: PerRow):\n    return {line}")
    error = cuspec("generate", "--specs", spec, expect=2).err
    assert "ops.py:4" in error and words in error


def test_verify_accepts_only_a_choice_that_some_values_lead_to():
    terms = choices.Interval(
        f32([[4, 2, 2.5, 1, 1]]), f32([[5, 3, 3.5, 1, 1]]), np.zeros((1, 5), bool)
    )
    claims = {(0, 1): True, (0, 2, 1, 3): True, (1, 0): False, (0, 3): False, (0, 1, 2, 4): False, (0, 0): False, (0, 5): False}  # fmt: skip
    assert {x: choices.can_lead(terms, np.array([x])).item() for x in claims} == claims


def test_verify_finds_an_unfair_race_that_its_oracle_shares(project, monkeypatch):
    cuspec("generate", "--specs", SPECS, "--ops", "draw", "--kernels", "draw_f32")
    edit("generated/cuspec/draw.cuh", "return __log2f(weight) -", "return 2 * __log2f(weight) -")
    speeds = choices.speeds
    monkeypatch.setattr(choices, "speeds", lambda x, *rest: speeds(x * abs(x), *rest))
    monkeypatch.setattr(
        "codegen.families.rows.cases._cases", lambda x, _, data: [Maker(x, data).case((2, 8))]
    )
    assert "sample() drew rank" in cuspec("verify", "-j1", expect=1).out


def test_one_choice_serves_outputs_of_any_dtype(project):
    cuspec("generate", "--specs", SPECS, "--ops", "top_five", "--dtypes", "i32")
    x = np.array([[2**31 - 1, -(2**31), 2**24 + 1, 2**24, 2**24 + 1]], "i4")
    assert codegen.load().top_five(x).ids.tolist() == [[0, 2, 4, 3, 1]]
    spec = "@rowwise(dtypes='bf16')\ndef f(x):\n    return c.sigmoid(x).topk(2)"
    cuspec("generate", "--specs", write_spec(spec))
    assert Path("generated/ops_bf16.cu").read_text().count(".select(") == 1
    assert codegen.load().f(np.array([0, 9, 8], bfloat16)).ids.tolist() == [1, 2]


@pytest.mark.slow
def test_they_all_verify(project, backend, every_build):
    cuspec("generate", "--specs", SPECS)
    assert " 0 failed, 0 unverified" in cuspec("verify", "--backend", backend).out
