"""What it costs to compile row specs. Times are the compiler's processor time, from a cold cache."""

import os
from pathlib import Path

import pytest

from codegen.toolchain import toolkits
from codegen.toolchain.capabilities import Arch
from codegen.toolchain.compiler import Build, compile_source
from codegen.toolchain.cubin import machine_code
from codegen.toolchain.sources import Source
from tests.support import GENERATED, cuspec, write_spec

SPECS = Path(__file__).with_name("ordinary_row_specs.py")
FILE = "ordinary_row_specs_bf16.cu"
INSTRUCTION_BYTES = 16
BOTH_COMPILERS = pytest.mark.parametrize("toolkit", [toolkits.DEFAULT, toolkits.NVCC])


def code_of(source, toolkit=toolkits.DEFAULT):
    build = Build(toolkits.find(toolkit), (Arch(90, "a"),))
    compiled = compile_source(source, build)
    assert compiled.warnings == []
    return machine_code(compiled.path.read_bytes())


def seconds_for_each_kernel(source, toolkit):
    toolkits.find(toolkit)  # which may have to fetch it
    unseen = Source(source.path, source.texts | {"unused.h": os.urandom(8).hex()})
    before = os.times()
    kernels = code_of(unseen, toolkit)
    after = os.times()
    spent = after.children_user + after.children_system
    return (spent - before.children_user - before.children_system) / len(kernels)


def generated(*options):
    cuspec("generate", "--specs", SPECS, *options)
    return Source.read(Path("generated"), FILE)


def test_a_row_kernel_has_the_same_code_alone_as_beside_its_other_forms():
    source, name = Source.read(GENERATED, "rows_bf16.cu"), "rms_norm_bf16"
    together = code_of(source.with_only({name, f"{name}_strided", f"{name}_wide"}))
    assert len(together) == 3 and code_of(source.with_only({name})) == {name: together[name]}


@pytest.mark.parametrize("op", ["mixtral_router", "sigmoid_router"])
def test_a_router_has_few_instructions_for_each_pass(project, op):
    """The time to compile a kernel grows faster than its size."""
    source = generated("--ops", op).with_only({f"{op}_bf16"})
    (code,) = code_of(source).values()
    assert len(code) / INSTRUCTION_BYTES < 1000 * source.texts[FILE].count("row.reduce(")


def test_a_formula_of_many_passes_is_right_on_its_one_path(project, backend):
    spec = """
        @rowwise(dtypes="f32")
        def without_peaks(x):
            for _ in range(5):
                x = c.where(x == x.max(), -math.inf, x)
            return x
    """
    cuspec("generate", "--specs", write_spec(spec))
    assert "LongFormula" in Path("generated/ops_f32.cu").read_text()
    assert "4 passed, 0 failed" in cuspec("verify", "--backend", backend, "-j1").out


@pytest.mark.slow
@BOTH_COMPILERS
def test_the_time_is_in_proportion_to_the_number_of_specs(project, toolkit):
    def of_a_file_with(count):
        spec = "@rowwise(dtypes='bf16')\ndef op{0}(x):\n    return x - {0} * x.mean()\n"
        cuspec("generate", "--specs", write_spec("".join(map(spec.format, range(2, 2 + count)))))
        return seconds_for_each_kernel(Source.read(Path("generated"), "ops_bf16.cu"), toolkit)

    assert of_a_file_with(8) < 1.5 * of_a_file_with(2)


@pytest.mark.slow
@BOTH_COMPILERS
def test_ordinary_row_specs_take_under_two_seconds_a_kernel(project, toolkit):
    assert seconds_for_each_kernel(generated(), toolkit) < 2
