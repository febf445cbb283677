"""The candle target. tests/targets/candle/ has the tests that need candle itself."""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest

import codegen
from codegen.runtime.backends import open_device
from codegen.runtime.device import DeviceOptions
from codegen.targets.candle import launches
from codegen.targets.candle.running import run
from codegen.toolchain import toolkits
from codegen.tree import manifest
from codegen.tree.folder import Folder
from tests.support import ROOT, array, contents, cuspec, edit, shell

GOLDEN = ROOT / "tests/golden/candle"
ENTRIES = {kernel.name: kernel for kernel in manifest.read(GOLDEN).kernels}
MODULES = ["affine", "binary", "cast", "conv", "fill", "indexing", "reduce", "sort", "ternary", "unary"]  # fmt: skip
NAN = np.nan


def test_the_committed_folder_is_what_the_specs_give():
    cuspec("check", "--target", "candle", "--out", GOLDEN)


def test_every_symbol_has_the_parameter_widths_that_candle_passes():
    lines = (ROOT / "tests/targets/candle/symbols.txt").read_text().splitlines()
    wanted = {name: rest for name, *rest in (x.split() for x in lines if not x.startswith("#"))}
    assert len(wanted) == 739
    assert wanted == {
        name: [x.file.removesuffix(".cu"), "".join(str(y.size) for y in x.parameters)]
        for name, x in ENTRIES.items()
    }


def test_the_text_is_macro_free_and_only_modules_end_in_cu():
    texts = {path: data.decode() for path, data in contents(GOLDEN).items()}
    del texts["manifest.json"]
    assert sorted(path for path in texts if path.endswith(".cu")) == sorted(
        [*(f"{x}.cu" for x in MODULES), "moe/moe_wmma.cu", "moe/moe_wmma_gguf.cu"]
    )
    for path, text in texts.items():
        assert "#define" not in text and max(map(len, text.splitlines())) <= 100, path


def test_foreign_files_need_force_and_the_others_stay(project):
    source = Path("src")
    source.mkdir()
    for name in ("unary.cu", "quantized.cu", "lib.rs"):
        (source / name).write_text("theirs")
    options = ("generate", "--target", "candle", "--out", source)
    assert "foreign: src/unary.cu" in cuspec(*options, expect=2).err
    cuspec(*options, "--force")
    written, golden = contents(source), contents(GOLDEN)
    assert manifest.say_the_same(written.pop("manifest.json"), golden.pop("manifest.json"))
    assert written == {**golden, "quantized.cu": b"theirs", "lib.rs": b"theirs"}


def test_a_change_to_any_included_file_changes_the_module(project):
    cuspec("generate", "--target", "candle")
    before = contents("generated")
    Path("cuspec.toml").write_text("emulate = false\n")  # which changes only the dtypes' headers
    cuspec("generate", "--target", "candle")
    changed = {path for path, text in contents("generated").items() if text != before[path]}
    assert "cuspec/unary/bf16.cuh" not in changed
    assert changed >= {path for path in before if path.endswith(".cu")}
    assert "uexp_bf16" in cuspec("diff", GOLDEN, "generated", "--json").out


def test_dtypes_narrow_and_widen_the_set(project):
    cuspec("generate", "--target", "candle", "--dtypes", "f32,i8,f8e4m3")
    names = {kernel.name for kernel in manifest.read(Path("generated")).kernels}
    assert {"badd_i8", "eq_i8", "cast_f32_i8", "is_u32_i8", "copy2d_u8"} <= names
    assert not any("bf16" in name for name in names)
    assert "0 failed" in cuspec("verify", "--kernels", "bmul_i8,cast_f32_i8,asort_asc_i8").out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--ops", "add"), "ops does not apply"),
        (("--prefix", "my_"), "prefix does not apply"),
        (("--dtypes", "bool"), "no kernels for bool"),
    ],
)
def test_options_that_would_break_candle_are_refused(project, options, words):
    assert words in cuspec("generate", "--target", "candle", *options, expect=2).err


def test_load_refuses_it():
    with pytest.raises(ValueError, match="kernels for candle"):
        codegen.load(GOLDEN)


@pytest.mark.parametrize("module", MODULES)
@pytest.mark.long
def test_one_dtype_of_each_kernel_on_the_cpu(module):
    own = sorted(
        (x for x in ENTRIES.values() if x.file == f"{module}.cu"),
        key=lambda x: zlib.crc32(x.name.encode()),
    )
    names = {kernel.op: kernel.name for kernel in own}.values()
    report = cuspec("verify", GOLDEN, "-j", 1, "--kernels", ",".join(names)).out
    assert f"{len(names)} passed" in report


@pytest.fixture(scope="module")
def call(backend):
    device = open_device(
        GOLDEN, Folder(GOLDEN).manifest, DeviceOptions(backend, watches_races=True)
    )
    return lambda name, launch: run(device, ENTRIES[name], launch).astype("f8").reshape(-1).tolist()


def view(values, dtype="f32"):
    return array(values, dtype)


KNOWN = {
    "fast_sum_bf16": (launches.reduction(view(np.ones(524_288), "bf16"), [0]), [524_288]),
    "fast_argmax_f32": (launches.reduction(view([[0, 5, 5, 0], [NAN, 1, 2, 3], [1, NAN, 3, 2]]), [1]), [1, 0, 2]),
    "cast_f32_u8": (launches.elementwise({"x": view([300, NAN, -1])}), [255, 0, 0]),
    "cast_f32_f8e4m3": (launches.elementwise({"x": view([500, -np.inf])}), [448, -448]),
    "bminimum_f16": (launches.elementwise({"a": view([NAN, 1], "f16"), "b": view([1, NAN], "f16")}), [NAN, 1]),
    "usign_f32": (launches.elementwise({"x": view([NAN, -2])}), [0, -1]),
    "uround_f32": (launches.elementwise({"x": view([0.5, -2.5])}), [1, -3]),
    "layernorm_f32": (launches.norm(view([[10_000, 10_001]]), 1e-5, weight=None, bias=None), [-0.99998, 0.99998]),
    "rmsnorm_f64": (launches.norm(view([[1e30, 1e30]], "f64"), 1e-5, weight=None), [1, 1]),
    "is_u32_f32": (launches.read(view([[[0], [10], [20], [30]]]), np.uint32([3, 0, 1, 0, 2])[::2]), [30, 10, 20]),
    "sa_u8_f8e4m3": (launches.write(view([[[1], [2]]], "f8e4m3"), np.uint8([[[255], [1]]]), view([[[4], [4]]], "f8e4m3")), [1, 6]),
    "conv1d_f32": (launches.convolution(view([[[1, 2, 3, 4, 5]]]), view([[[1, 1]]]), None, stride=1, padding=0, dilation=2), [4, 6, 8]),
    "avg_pool2d_u8": (launches.pool(view(np.full((1, 1, 2, 2), 200), "u8"), (2, 2), (2, 2)), [200]),
    "asort_asc_f32": (launches.sort(view([[3, NAN, 1, 2]])), [2, 3, 0, 1]),
}  # fmt: skip


@pytest.mark.parametrize("name", KNOWN)
def test_known_cases(call, name):
    launch, expected = KNOWN[name]
    np.testing.assert_array_equal(np.round(call(name, launch), 5), expected)


@pytest.mark.parametrize("index", [4, -1])
def test_an_index_out_of_range_stops_the_kernel(index):
    device = open_device(GOLDEN, Folder(GOLDEN).manifest, DeviceOptions("cpu"))
    launch = launches.read(view(np.zeros((1, 4, 1))), np.int64([index]))
    with pytest.raises(codegen.CuspecError, match="trapped"):
        run(device, ENTRIES["is_i64_f32"], launch)


@pytest.mark.parametrize(
    ("kernel", "file", "old", "new"),
    [
        ("badd_f32", "candle_map.cuh", "bits |= stride;", "bits |= 0;"),
        ("badd_f32", "candle_grid.cuh", "begin = stop;", "begin = end;"),
        ("badd_f32", "candle_grid.cuh", "((gridDim.x - 1) >> thinning<Most>()) + 1}", "gridDim.x}"),
        ("fast_max_f32", "candle_reduce.cuh", "best = {0, first};", "{}"),
    ],
    ids=["misaligned rows", "dropped tail", "idle blocks counted", "first NaN ignored"],
)  # fmt: skip
def test_a_planted_fault_is_caught(project, kernel, file, old, new):
    cuspec("generate", "--target", "candle", "--dtypes", "f32")
    edit(f"generated/cuspec/{file}", old, new)
    assert re.search(rf"{kernel} +failed", cuspec("verify", "--kernels", kernel, expect=1).out)


@pytest.mark.toolkits
@pytest.mark.parametrize(
    ("file", "function"),
    [("moe_wmma", "moe_gemm_wmma"), ("moe_wmma_gguf", "moe_gemm_gguf_prefill")],
)
def test_the_expert_files_keep_their_host_functions(project, file, function):
    nvcc = toolkits.find("nvcc").program
    shell(nvcc, "-std=c++17", "-arch=sm_75", "-c", GOLDEN / f"moe/{file}.cu", "-o", "moe.o")
    assert f" T {function}\n" in shell("nm", "moe.o")


@pytest.mark.gpu
def test_a_count_past_32_bits_on_the_grid_of_its_low_bits():
    cupy = pytest.importorskip("cupy")
    device = open_device(GOLDEN, Folder(GOLDEN).manifest, DeviceOptions("cuda"))
    n = 2**32 + 2**20 + 1
    x, out = cupy.zeros(n, "u1"), cupy.zeros(n, "u1")
    x[-1], one = 4, np.uint8(1)
    for info in (0, (strides := cupy.array([n, 1], "u8")).data.ptr):
        for start in (0, 1):  # in packs, and then element by element
            strides[0] = n - start
            arguments = [n - start, 1, info, x.data.ptr + start, out.data.ptr, np.uint8(2), one]
            out.fill(0)
            device.launch(ENTRIES["affine_u8"], (1025, 1, 1), (1024, 1, 1), arguments)
            assert out[n - start - 1] == 9 and out[: n - start].min() == 1
