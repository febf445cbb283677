"""One file has a kernel for each form of PTX that has a stand-in. It runs on both back ends."""

import itertools
import re
from dataclasses import dataclass

import numpy as np
import pytest

from codegen.formats.dtypes import BY_NAME
from codegen.runtime import ptx
from codegen.runtime.device import DeviceOptions, PackedArguments
from codegen.toolchain import toolkits
from codegen.toolchain.capabilities import Arch
from codegen.toolchain.compiler import Build, compile_source
from codegen.toolchain.sources import Source
from tests.support import GENERATED, ROOT, HandWritten

BLOCKS, THREADS, WORDS = 4, 128, 64  # each thread reads `a` and writes `r`, of so many words
SHAPE = (BLOCKS * THREADS, WORDS)
RNG = np.random.default_rng(0)
SIZES = [0, 1e-40, 2.0**-126, 0.3, 0.5, 1, 2.5, 130, 2.0**31, 5e9, np.inf]


def pairs(values):
    """Each pair of them, in the first two words."""
    table = np.zeros(SHAPE, np.float32)
    table[:, :2] = np.resize(list(itertools.product(values, repeat=2)), (len(table), 2))
    return table


def small_integers(dtype):
    count = SHAPE[0] * WORDS * 2
    return RNG.integers(-4, 5, count).astype(np.float32).astype(BY_NAME[dtype].numpy)


FLOATS = pairs([*SIZES, *(-x for x in SIZES[1:]), np.nan])
FLOATS[-4:, :2] = [(0.0, -0.0), (-0.0, 0.0), (-0.0, -0.0), (1.5, -0.0)]
ANGLES = pairs([*np.linspace(-3, 3, 17), np.inf, np.nan])
HALVES = RNG.choice([0, -0.0, 6e-8, 1, -1, -2, np.inf, -np.inf, np.nan], 2 * FLOATS.size).astype(
    "f2"
)
INTEGERS = RNG.integers(-2, 3, SHAPE).astype(np.int32)
BITS = RNG.integers(0, 2**32, SHAPE, dtype=np.uint32)


@dataclass
class Case:
    body: str
    inputs: np.ndarray
    tolerance: tuple | None = None  # relative and absolute, for results that are floats
    cluster: int = 1


def on_words(code, inputs, tolerance=None):
    return Case(f'asm("{code}" : "=r"(r[0]) : "r"(a[0]), "r"(a[1]));', inputs, tolerance)


def approximation(name):
    function = name.split(".")[0]
    absolute = {"lg2": 2**-21, "sin": 2**-19, "cos": 2**-19}.get(function, 2**-147)
    tolerance = (2**-10 if function == "tanh" else 2**-20, absolute)
    return on_words(f"{name} %0, %1;", ANGLES if function in ("sin", "cos") else FLOATS, tolerance)


def product(instruction, count, operands, dtype):
    """The sums start as small integers too, so that none has to round."""
    sums = "{" + ", ".join(f"%{i}" for i in range(count)) + "}"
    given = [f"%{count + i}" for i in range(7)]
    code = f"{instruction} {sums}, {operands.format(*given, sums=sums)};"
    if "wgmma" in code:
        code = f"wgmma.fence.sync.aligned; {code} wgmma.commit_group.sync.aligned;"
        code += " wgmma.wait_group.sync.aligned 0;"
    body = f"""
      __shared__ __align__(1024) unsigned b[128 * 32];
      for (int i = 0; i < 32; ++i) b[32 * threadIdx.x + i] = a[8 + i];
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      __syncthreads();
      const unsigned long long descriptor = offset(b) / 16 + 2 * blockIdx.x | 64ull << 32 | 1ull << 62;
      float d[{count}];
      for (int i = 0; i < {count}; ++i) d[i] = (threadIdx.x + 3 * i) % 7;
      asm volatile("{code}" : {", ".join(f'"+f"(d[{i}])' for i in range(count))}
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(a[4]), "r"(a[5]), "l"(descriptor) : "memory");
      for (int i = 0; i < {count}; ++i) r[i] = __float_as_uint(d[i]);"""
    return Case(body, small_integers(dtype), (0, 0))


def mma(depth, dtype):
    operands = "{{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}" if depth == 16 else "{{{0}, {1}}}, {{{4}}}"
    name = f"mma.sync.aligned.m16n8k{depth}.row.col.f32.{dtype}.{dtype}.f32"
    return product(name, 4, operands + ", {sums}", dtype)


def wgmma(columns, dtype, scales="1, 1, 1"):
    name = f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{dtype}.{dtype}"
    return product(name, columns // 2, "{{{0}, {1}, {2}, {3}}}, {6}, " + scales + ", 0", dtype)


TESTS = ("eq", "ne", "lt", "le", "gt", "ge")
APPROXIMATE = ("ex2", "lg2", "rcp", "rsqrt", "sqrt", "sin", "cos")
NAMES = [f"{x}.approx{y}.f32" for x in APPROXIMATE for y in ("", ".ftz")] + ["tanh.approx.f32"]
CASES = {name: approximation(name) for name in NAMES}
for name in (f"{x}{y}.f32" for x in ("min", "max") for y in ("", ".NaN")):
    CASES[name] = on_words(f"{name} %0, %1, %2;", FLOATS)
for name in (f"cvt.r{x}i.{y}32.f32" for x in "znmp" for y in "su"):
    CASES[name] = on_words(f"{name} %0, %1;", FLOATS)
for name in (f"set.{x}{y}.u32.f16x2" for x in TESTS for y in ("", "u")):
    CASES[name] = on_words(f"{name} %0, %1, %2;", HALVES)
for name in (f"setp.{x}.{y}32" for x in TESTS for y in "su"):
    choice = "@p mov.u32 %0, %%laneid; @!p mov.f32 %0, 0f3FC00000;"
    CASES[name] = on_words(f"{{ .reg .pred p; {name} p, %1, %2; {choice} }}", INTEGERS)
CASES |= {f"mma k{x} {y}": mma(x, y) for x, y in [(8, "f16"), (16, "f16"), (16, "bf16")]}
CASES |= {f"wgmma n{x} {y}": wgmma(x, y) for x in (16, 64, 128) for y in ("f16", "bf16")}
CASES["wgmma, negated, from zero"] = wgmma(16, "f16", "0, -1, 1")
for name in ("mma k16 f16", "wgmma n16 f16"):
    rounding = RNG.normal(size=2 * FLOATS.size).astype("f2")
    CASES[f"{name}, rounding"] = Case(CASES[name].body, rounding, (2**-20, 2**-17))
CASES["ld and st"] = Case(
    """
    asm volatile("prefetch.global.L2 [%0];" :: "l"(__cvta_generic_to_global(a)));
    asm("ld.global.nc.L1::evict_last.L2::256B.u32 %0, [%1+4];" : "=r"(r[0]) : "l"(a));
    asm("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(r[4]), "=r"(r[3]), "=r"(r[2]), "=r"(r[1]) : "l"(a + 4));
    unsigned long long x, y;
    asm("ld.global.cg.v2.u64 {%0, %1}, [%2];" : "=l"(x), "=l"(y) : "l"(a + 8));
    asm volatile("st.global.u64 [%0], %1; st.global.cs.v2.u64 [%0+16], {%2, %1};"
        :: "l"(r + 8), "l"(x), "l"(y) : "memory");""",
    BITS,
)
CASES["atom"] = Case(
    """
    r[0] = a[0] % 6;
    asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], 3;" : "=r"(r[1]) : "l"(r) : "memory");""",
    BITS,
)
CASES["cp.async"] = Case(
    """
    __shared__ __align__(16) unsigned all[128][16];
    unsigned* own = all[threadIdx.x];
    for (int i = 0; i < 16; ++i) own[i] = 7;
    __syncthreads();
    asm volatile(
        "cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group;"
        "cp.async.cg.shared.global [%0+16], [%1+32], 16, %2; cp.async.commit_group;"
        "cp.async.ca.shared.global [%0+32], [%1+4], 4; cp.async.ca.shared.global [%0+40], [%1], 8, 0;"
        "cp.async.wait_group 1;" :: "r"(offset(own)), "l"(a), "r"(threadIdx.x % 17) : "memory");
    r[16] = own[3];
    asm volatile("cp.async.wait_all;" ::: "memory");
    for (int i = 0; i < 16; ++i) r[i] = own[i];""",
    BITS,
)
CASES["ldmatrix"] = Case(
    """
    __shared__ __align__(16) unsigned rows[128][4];
    for (int i = 0; i < 4; ++i) rows[threadIdx.x][i] = a[i];
    __syncthreads();
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(offset(rows[a[4] % 128])) : "memory");""",
    BITS,
)
CASES["bar.sync"] = Case(
    """
    __shared__ unsigned words[128];
    words[threadIdx.x] = a[0];
    asm volatile("bar.sync %0, 64;" :: "r"(1 + threadIdx.x / 64) : "memory");
    r[0] = words[threadIdx.x ^ 33];""",
    BITS,
)
CASES["clusters"] = Case(
    """
    __shared__ unsigned words[128];
    unsigned* remote;
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(r[0]));
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
    asm volatile("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(words), "r"((blockIdx.x + threadIdx.x) % 4));
    remote[threadIdx.x] = a[0];
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    r[1] = words[threadIdx.x];""",
    BITS,
    cluster=BLOCKS,
)
CASES["st.async"] = Case(
    """
    __shared__ unsigned words[128];
    __shared__ unsigned long long mbarrier;
    if (threadIdx.x == 0) asm volatile("mbarrier.init.b64 [%0], 128; fence.mbarrier_init.release.cluster;" :: "l"(&mbarrier) : "memory");
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.b64 _, [%0], %1;" :: "l"(&mbarrier), "r"(4) : "memory");
    asm volatile(
        "{ .reg .b64 to, notice; mapa.u64 to, %0, %2; mapa.u64 notice, %1, %2; st.async.mbarrier::complete_tx::bytes.b32 [to], %3, [notice]; }"
        :: "l"(words + threadIdx.x), "l"(&mbarrier), "r"((blockIdx.x + threadIdx.x) % 4), "r"(a[0]) : "memory");
    do asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.b64 p, [%1], 0; selp.u32 %0, 7, 0, p; }" : "=r"(r[0]) : "l"(&mbarrier) : "memory");
    while (!r[0]);
    r[1] = words[threadIdx.x];""",
    BITS,
    cluster=BLOCKS,
)
CASES["lop3"] = on_words(
    "griddepcontrol.wait; griddepcontrol.launch_dependents; lop3.b32 %0, %1, %2, 0xff00f0, 0xea;",
    BITS,
)

SOURCE = "__device__ inline unsigned offset(void* x) { return __cvta_generic_to_shared(x); }\n"
SOURCE += "".join(
    f"""extern "C" __global__ void case_{i}(size_t, const unsigned* in, unsigned* out) {{
      const unsigned* a = in + {WORDS} * ({THREADS} * blockIdx.x + threadIdx.x);
      unsigned* r = out + (a - in);
      {case.body}
    }}\n"""
    for i, case in enumerate(CASES.values())
)


def results_on(options, folder):
    (folder / "text").mkdir(parents=True)
    (folder / "text/cases.cu").write_text(SOURCE)
    names = {f"case_{i}": 2 for i in range(len(CASES))}
    built = HandWritten(folder / "text/cases.cu", folder, options, names)
    device, results = built.device, {}
    for kernel, (name, case) in zip(built.kernels.values(), CASES.items(), strict=True):
        data = case.inputs.reshape(-1).view(np.uint8)
        given, out = device.upload(data), device.upload(np.zeros_like(data))
        arguments = PackedArguments([0, given.address, out.address])
        grid = (BLOCKS // case.cluster, 1, 1)
        device.launcher(kernel, grid, (THREADS, 1, 1), 0, case.cluster)(0, arguments.address, 0)
        results[name] = out.read().view(np.uint32).reshape(SHAPE)
    return results


@pytest.fixture(scope="module")
def on_the_cpu(tmp_path_factory):
    options = DeviceOptions("cpu", arch="sm_90a", watches_races=True)
    return results_on(options, tmp_path_factory.mktemp("cpu"))


def differences(name, ours, real):
    case, wrong = CASES[name], ours != real
    if case.tolerance:
        floats = ours.view(np.float32), real.view(np.float32)
        wrong = ~np.isclose(*(x.astype(float) for x in floats), *case.tolerance, equal_nan=True)
    inputs = case.inputs.reshape(-1).view(np.uint32).reshape(SHAPE)
    return [
        f"{name}: {wrong.sum()} differ; thread {thread}, word {word}, "
        f"inputs {' '.join(f'{x:08x}' for x in inputs[thread, :6])}: "
        f"stand-in {ours[thread, word]:08x}, GPU {real[thread, word]:08x}"
        for thread, word in np.argwhere(wrong)[:: max(1, wrong.sum() // 6)]
    ]


@pytest.mark.gpu
def test_each_stand_in_gives_what_the_instruction_does(on_the_cpu, tmp_path):
    import cupy

    if cupy.cuda.Device().compute_capability != "90":
        pytest.skip("unverified: needs a Hopper GPU")
    real = results_on(DeviceOptions("cuda", arch="sm_90a"), tmp_path)
    lines = [x for name in CASES for x in differences(name, on_the_cpu[name], real[name])]
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)


def test_the_cases_are_valid_ptx():
    build = Build(toolkits.find("13.0"), (Arch(90, "a"),), "cubin")
    assert compile_source(Source("cases.cu", {"cases.cu": SOURCE}), build).path.stat().st_size


def test_every_stand_in_has_a_case():
    opcodes = set(re.findall(r"[\w.:]+", SOURCE))
    unused = [x for x in ptx.STAND_INS if not any(re.fullmatch(x.opcode, y) for y in opcodes)]
    assert unused == []


def test_the_stand_ins_agree_with_numpy(on_the_cpu):
    (x, y), thread = FLOATS[:, :2].T, np.arange(SHAPE[0])
    with np.errstate(all="ignore"):
        floats = {
            "min.NaN.f32": np.minimum(x, y),
            "max.f32": np.fmax(x, y),
            "rcp.approx.f32": 1 / x,
        }
    for name, right in floats.items():
        np.testing.assert_array_equal(on_the_cpu[name][:, 0].view(np.float32), right)
    right = np.clip(np.nan_to_num(np.rint(x.astype(float))), -(2**31), 2**31 - 1)
    np.testing.assert_array_equal(on_the_cpu["cvt.rni.s32.f32"][:, 0].view(np.int32), right)
    halves = HALVES.reshape(len(thread), -1)
    above = on_the_cpu["set.gtu.u32.f16x2"].view(np.uint16)[:, :2]
    np.testing.assert_array_equal(above, 0xFFFF * ~(halves[:, :2] <= halves[:, 2:4]))
    writer = (thread // THREADS - thread) % BLOCKS * THREADS + thread % THREADS
    np.testing.assert_array_equal(on_the_cpu["clusters"][:, 1], BITS[writer, 0])
    assert all(results.any() for results in on_the_cpu.values())


def test_all_ptx_that_cuspec_writes_or_has_written_has_a_stand_in():
    folders = (GENERATED, ROOT / "tests/golden", ROOT / "tests/stored")
    texts = {x: x.read_text() for folder in folders for x in folder.rglob("*.cuh")}
    rewritten = {x: ptx.with_stand_ins(x.name, text) for x, text in texts.items() if "asm" in text}
    assert len(rewritten) > 10
    for path, text in rewritten.items():
        assert re.findall(f".*{ptx.NO_STAND_IN}.*", text) == []
        assert text.count("\n") == texts[path].count("\n")
