"""A missing barrier fails as a race, with both source lines, and the right code passes."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import codegen
from codegen.errors import LaunchError
from codegen.runtime.device import DeviceOptions
from codegen.verify import harness
from codegen.verify.harness import Region
from tests.support import HandWritten, cuspec, edit, write_spec

RULES = Path(__file__).with_name("races.cu")
KERNELS = re.findall(r"^KERNEL\((\w+)\)", RULES.read_text(), re.MULTILINE)


def lines_with(path, words):
    lines = enumerate(Path(path).read_text().splitlines(), 1)
    return {f"{Path(path).name}:{number}" for number, line in lines if words in line}


def sides(message):
    """For each of the two accesses, its line and those of its callers."""
    found = re.search(r"race in \w+ memory: .* at (.*) what .* at (.*), with no", message)
    assert found, message
    return [re.findall(r"\w+\.\w+:\d+", side) for side in found.groups()]


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    options = DeviceOptions(watches_races=True)
    own = HandWritten(RULES, tmp_path_factory.mktemp("races"), options, dict.fromkeys(KERNELS, 1))

    def run(name, is_racy):
        arguments = [int(is_racy), Region("data", np.zeros(2048, np.uint32), writable=True)]
        return harness.run(own.device, own.kernels[name], (2, 1, 1), (1024, 1, 1), arguments)[0]

    return run


@pytest.mark.parametrize("name", KERNELS)
def test_each_rule_of_the_memory_model(launch, name):
    with pytest.raises(LaunchError) as caught:
        launch(name, is_racy=True)
    mark = "// ticket" if name.startswith("ticket") else f"// {name}"
    assert {side[0] for side in sides(str(caught.value))} == lines_with(RULES, mark)
    launch(name, is_racy=False)


@pytest.mark.parametrize("name", ["swap_loop", "cpp_atomics"])
def test_watched_atomics_still_count(launch, name):
    assert launch(name, is_racy=False)[0] == 2048


# The kernel, the header, which of its barriers is dropped, the memory, and words of the two lines.
DROPPED = {
    "row": ("softmax_f32", "team.cuh", 2, "shared", "warp_states[warp] = state", "state = warp_states["),
    "reduction": ("sum_f32", "merge_threads.cuh", 1, "shared", "states[threadIdx.x] = state", "group["),
    "table": ("exp_f8e4m3", "table.cuh", 0, "shared", "table[code] =", "table[to_bits"),
    "transposing copy": ("copy_f32_strided", "transpose.cuh", 1, "shared", "*tile.at(", "(tile.at("),
    "sort": ("argsort_f32", "sort.cuh", 0, "shared", "keys[slot] =", "low_key = keys[low]"),
    "product": ("matmul_f32", "multiply_fma.cuh", 1, "shared", "stage_floats<Tile>(", "add_products<Weights>("),
    "ticket": ("sum_f32", "tickets.cuh", 1, "global", "partials()[", "= *source++"),
}  # fmt: skip


@pytest.mark.parametrize("loop", DROPPED)
def test_a_dropped_barrier_is_a_race(project, loop):
    kernel, name, which, memory, *words = DROPPED[loop]
    op, dtype = kernel.removesuffix("_strided").split("_")
    cuspec("generate", "--ops", op, "--dtypes", dtype)
    header = Path("generated/cuspec", name)
    text = header.read_text()
    start, end = list(re.finditer(r"__syncthreads\(\);", text))[which].span()
    header.write_text(text[:start] + text[end:])
    report = json.loads(cuspec("verify", "--kernels", kernel, "--json", expect=1).out)
    (failed,) = (x for x in report["kernels"] if x["status"] == "failed")
    problem = failed["problems"][-1]
    assert f"race in {memory} memory" in problem and " at cuspec/" in problem
    first, second = (
        lines_with(header.with_name("reduce.cuh") if loop == "ticket" else header, x) for x in words
    )
    assert any(first & {*a} and second & {*b} for a, b in (sides(problem), sides(problem)[::-1])), (
        problem
    )


def test_a_dropped_barrier_before_the_tensor_cores_is_a_race(project):
    kernel = "linear_fp8_row_narrow_bf16_f8e4m3"
    cuspec("generate", "--ops", "linear", "--dtypes", "bf16,f8e4m3", "--kernels", kernel)
    loop = Path("generated/cuspec/main_loop.cuh")
    edit(loop, "Tile::sync_part();", "")
    reading, writing = sides(cuspec("verify", "--arch", "sm_90a", expect=1).out)
    assert lines_with(loop, "Cores::add(") & {*reading}, reading
    assert lines_with(loop, "wait_group<ahead - 1>") & {*writing}, writing


def test_teams_past_the_last_row_read_nothing_that_is_overwritten_in_place(project):
    spec = write_spec("""
        @rowwise(dtypes="f32")
        def relative(x, column: PerRow):
            return {"y": x - x.at(column), "after": column + 1}
    """)
    cuspec("generate", "--specs", spec, "--ops", "relative", "--dtypes", "f32")
    assert "1 passed" in cuspec("verify", "--kernels", "relative_f32").out


THEIRS = """\
__global__ void negate(const float* x, float* out, size_t n) {
  __shared__ float sign;
  if (threadIdx.x == WRITER) sign = -1;
  BARRIER;
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = sign * x[i];
}
"""


# Thread 0 runs first on the CPU, so with it the values are right even without the barrier.
@pytest.mark.parametrize(
    ("writer", "barrier"), [("0", "__syncthreads()"), ("0", ""), ("blockDim.x - 1", "")]
)
def test_audit(project, writer, barrier):
    theirs = Path("my kernels/theirs.cu")
    theirs.parent.mkdir()
    theirs.write_text(THEIRS.replace("WRITER", writer).replace("BARRIER", barrier))
    options = ("--kernel", "negate", "--op", "neg", "--dtype", "f32", "--parameters", "x,out,n")
    report = cuspec("audit", theirs, *options, "--json", expect=int(not barrier)).out
    (kernel,) = json.loads(report)["kernels"]
    assert kernel["status"] == ("passed" if barrier else "failed")
    if not barrier:
        assert sorted(sides(kernel["problems"][0])) == [["theirs.cu:3"], ["theirs.cu:6"]]
        assert " at my kernels/theirs.cu:3" in kernel["problems"][0]
        assert kernel["hint"].startswith("a barrier may be missing")


def test_calls_are_not_watched(project):
    cuspec("generate", "--ops", "neg", "--dtypes", "f32")
    source = Path("generated/unary_f32.cu")
    racy = "  __shared__ volatile unsigned int last;\n  last = threadIdx.x;\n  cuspec::map(n, out,"
    source.write_text(source.read_text().replace("  cuspec::map(n, out,", racy))
    assert "race in shared memory" in cuspec("verify", "--kernels", "neg_f32", expect=1).out
    assert codegen.load("generated", "cpu").neg(np.ones(2, np.float32)).tolist() == [-1, -1]
