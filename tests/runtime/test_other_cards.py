"""What the cuda back end chooses on cards that we do not have, with CuPy and the driver mocked."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from codegen.runtime import cuda, driver
from codegen.runtime.device import DeviceOptions
from codegen.toolchain import toolkits
from codegen.toolchain.capabilities import KNOWN_SM, Arch, own_arch
from codegen.toolchain.compiler import Build, compile_source
from codegen.toolchain.sources import Source
from tests.support import cuspec


def device_of(monkeypatch, capability, **options):
    cupy = MagicMock()
    cupy.cuda.Device().compute_capability = capability
    cupy.cuda.runtime.driverGetVersion.return_value = 13000
    monkeypatch.setattr(cuda, "require_cupy", lambda: cupy)
    return cuda.CudaDevice(None, DeviceOptions("cuda", **options))


@pytest.mark.parametrize(
    ("capability", "arch"),
    [
        ("75", "sm_75"), ("80", "sm_80"), ("89", "sm_89"), ("90", "sm_90a"), ("100", "sm_100a"),
        ("103", "sm_103a"), ("110", "sm_110a"), ("120", "sm_120a"), ("121", "sm_121a"),
    ],
)  # fmt: skip
def test_a_card_gets_its_own_instructions(monkeypatch, capability, arch):
    build = device_of(monkeypatch, capability).build()
    assert (build.archs, build.emit) == ((Arch.parse(arch),), "cubin")


def test_a_named_architecture_is_kept(monkeypatch):
    for name, emit in (("sm_120", "cubin"), ("sm_80", "ptx")):
        build = device_of(monkeypatch, "120", arch=name).build()
        assert (build.archs, build.emit) == ((Arch.parse(name),), emit)


def test_an_older_toolkit_gets_no_suffix_that_it_lacks():
    assert own_arch(90, (11, 8)) == Arch(90)
    assert own_arch(120, (12, 8)) == Arch(120, "a")


@pytest.mark.toolkits
@pytest.mark.parametrize("sm", [x for x in KNOWN_SM if x >= 100])
def test_fp4_is_native_on_every_card_from_blackwell_on(project, sm):
    (project / "cuspec.toml").write_text('emulate = false\nops = ["cast"]\ndtypes = ["f4e2m1", "f32"]')  # fmt: skip
    cuspec("generate")
    toolkit = toolkits.find(toolkits.default_for(Arch(sm)))
    build = Build(toolkit, (own_arch(sm, toolkit.version),), "ptx")
    ptx = compile_source(Source.read(project / "generated", "cast_f32.cu"), build).path.read_text()
    assert "satfinite.e2m1x2" in ptx


@pytest.mark.parametrize(
    ("capability", "largest", "size"),
    [("75", 0, 1), ("80", 0, 1), ("89", 0, 1), ("90", 7, 7), ("100", 16, 12), ("120", 8, 8)],
)
def test_a_cluster_is_no_larger_than_the_gpu_can_hold(monkeypatch, capability, largest, size):
    device, bindings = device_of(monkeypatch, capability), MagicMock()
    bindings.cuFuncSetAttribute.return_value = bindings.cuLaunchKernelEx.return_value = (0,)
    bindings.cuOccupancyMaxPotentialClusterSize.return_value = (0, largest)
    monkeypatch.setattr(driver, "_driver", lambda: bindings)
    monkeypatch.setattr(device, "_module", MagicMock())
    kernel = SimpleNamespace(name="k", file="k.cu", launch=SimpleNamespace(is_dependent=False))
    device.launcher(kernel, (5, 1, 1), (256, 1, 1), 0, 12)(0, 0, 0)
    plain = device._cupy.cuda.driver.launchKernel
    if size == 1:
        assert plain.call_args.args[1:4] == (5, 1, 1) and not bindings.mock_calls
    else:
        config = bindings.cuLaunchKernelEx.call_args.args[0]
        assert (config.gridDimX, config.attrs[0].value.clusterDim.x) == (5 * size, size)
        assert not plain.called
