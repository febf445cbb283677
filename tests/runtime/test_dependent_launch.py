"""`dependent_launch`: a kernel may start early, and must still see all that came before it."""

import re

import numpy as np
import pytest

import codegen
from codegen.runtime.backends import open_device
from codegen.runtime.call import Op
from codegen.runtime.device import DeviceOptions
from codegen.tree.folder import Folder
from tests.support import array, cuspec, write_spec

KERNELS = "neg_bf16,rms_norm_bf16,rms_norm_backward_bf16,rms_norm_backward_bf16_totals,linear_int4_narrow_bf16_u8,scaled_bf16,fixed_bf16*"
SPECS = """
from codegen import OnDevice, rowwise

@rowwise(dtypes="bf16")
def scaled(x, *, scale: OnDevice):
    return x / x.sum() * scale

@rowwise(dtypes="bf16", columns=256)
def fixed(x):
    return x - x.max()
"""
# It lets the next kernel start at once, and writes only a millisecond later.
LATE_WRITER = """
extern "C" __global__ void late_copy(char* target, const char* source, int size) {
  asm volatile("griddepcontrol.launch_dependents;");
  for (const long long start = clock64(); clock64() - start < 2000000;) {}
  for (int i = threadIdx.x; i < size; i += blockDim.x) target[i] = source[i];
}
"""


@pytest.fixture
def folder(project):
    write_spec(SPECS, "own.py")
    (project / "cuspec.toml").write_text(
        f'specs = ["own.py"]\nkernels = "{KERNELS}"\ndependent_launch = true\n'
    )
    cuspec("generate")
    return project / "generated"


def test_each_kernel_waits_before_it_touches_memory(folder):
    """A kernel that waits in its loop does so on each path, whose accesses follow its wait."""
    cuspec(
        "compile", "--arch", "sm_90", "--emit", "ptx", "--keep", "ptx", "--files", "!row_gradients*"
    )
    entries = [
        y for x in folder.parent.glob("ptx/*/*.ptx") for y in x.read_text().split(".entry")[1:]
    ]
    assert len(entries) == 5
    for entry in entries:
        before, wait, _ = entry.partition("griddepcontrol.wait")
        assert wait and not re.search(r"\b(ld|st)\.(global|[vbuf]\d)|cp\.async", before), entry[:40]
        assert ".nc" not in entry


def test_the_cpu_runs_such_kernels(folder):
    assert codegen.load(folder, "cpu").scaled(
        array([[1, 3]], "bf16"), scale=np.float32([8])
    ).tolist() == [[2, 6]]


def late_results(torch, folder, arch, in_graph):
    """For each call, whether it saw the values that the kernel before it wrote last."""
    import cupy

    manifest, writer = Folder(folder).manifest, cupy.RawKernel(LATE_WRITER, "late_copy")
    device = open_device(folder, manifest, DeviceOptions("cuda", arch=arch))
    k = {
        x.op: Op(x.op, [y for y in manifest.kernels if y.op == x.op], manifest, device)
        for x in manifest.kernels
    }
    x, scale = torch.rand(4, 256, device="cuda").bfloat16(), torch.ones(1, device="cuda")
    codes = torch.randint(2**31, (256, 4), dtype=torch.int32, device="cuda")
    layer = {"qweight": codes, "qzeros": codes[:2], "scales": x[:2, :32]}
    packed = codegen.load(folder, "cuda").pack_checkpoint(layer)
    calls = [
        (x, lambda: k["neg"](x)),
        (x, lambda: k["rms_norm"](x)),
        (x, lambda: k["fixed"](x)),
        (scale, lambda: k["scaled"](x, scale=scale)),
        (x, lambda: k["rms_norm_backward"](x, x)[1]),
        (x, lambda: k["linear"](x, packed)),
        (packed.strips, lambda: k["linear"](x, packed)),
    ]
    found, stream = [], torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), cupy.cuda.Stream.from_external(stream):
        for written, call in calls:
            expected, values = call(), written.clone()

            def race(written=written, values=values, call=call):
                written.zero_()
                writer(
                    (1,),
                    (256,),
                    (
                        np.intp(written.data_ptr()),
                        np.intp(values.data_ptr()),
                        np.int32(values.nbytes),
                    ),
                )
                return call()

            result = race()
            if in_graph:
                with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
                    result = race()
                graph.replay()
            found.append(torch.equal(result, expected))
    return found


@pytest.mark.gpu
@pytest.mark.parametrize("arch", [None, "sm_80"])
def test_it_is_safe_after_a_kernel_that_triggers_early_and_writes_late(torch, folder, arch):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("unverified: needs sm_90")
    assert all(late_results(torch, folder, arch, in_graph=True))


@pytest.mark.gpu
def test_that_kernel_would_show_a_missing_wait(torch, folder):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("unverified: needs sm_90")
    header = folder / "cuspec/dependent_launch.cuh"
    header.write_text(header.read_text().replace("griddepcontrol.wait; ", ""))
    assert not any(late_results(torch, folder, None, in_graph=True))
