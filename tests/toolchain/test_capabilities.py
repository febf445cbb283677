import itertools
import json
import re
import sys

import pytest

from codegen.errors import CompileError
from codegen.formats import dtypes
from codegen.kernel.names import camel_case
from codegen.kernel.sources import plain_sources
from codegen.toolchain import matrix, toolkits
from codegen.toolchain.capabilities import DEFECTS, FEATURES, KNOWN_SM, Arch, guard, guard_against
from codegen.toolchain.compiler import Build, compile_source
from codegen.toolchain.sources import Source
from tests.support import GENERATED, ROOT, cuspec, shell

REGISTERS = ".reg .b8 b; .reg .b16 h; .reg .b32 r; .reg .f32 f; .reg .f64 d; .reg .b64 p;"
ARCHS = [
    Arch(52),
    *map(
        Arch.parse,
        [
            "53",
            "60",
            "61",
            "62",
            "70",
            "75",
            "80",
            "86",
            "87",
            "89",
            "90",
            "90a",
            "100",
            "100a",
            "100f",
            "120",
            "120a",
            "121a",
        ],
    ),
]


def compiles(text, toolkit, arch):
    try:
        compile_source(
            Source("probe.cu", {"probe.cu": text}), Build(toolkits.find(toolkit), (arch,))
        )
    except CompileError:
        return False
    return True


def targets_around(feature):
    """In each toolkit, the architectures on either side of every point where the table's answer changes."""
    for name in ("11.8", "12.0", "12.1", "12.6", "12.8", "13.5"):
        pin = toolkits.PINS[name]
        archs = [x for x in ARCHS if pin.supports(x) or (x.sm == 52 and pin.supports(Arch(53)))]
        around = {archs[-1]}
        for pair in itertools.pairwise(archs):
            if len({feature.is_native(arch, pin.version) for arch in pair}) == 2:
                around.update(pair)
        yield from ((name, arch) for arch in sorted(around))


@pytest.mark.toolkits
@pytest.mark.parametrize("feature", FEATURES.values(), ids=FEATURES)
def test_each_row_holds_on_both_sides_of_its_thresholds(feature):
    probe = f'__global__ void probe() {{ asm volatile("{{ {REGISTERS} {feature.probe} }}"); }}'
    guarded = f"{guard(feature.name)}\n__global__ void probe() {{}}\n#else\nstatic_assert(false);\n#endif\n"
    answers = set()
    for toolkit, arch in targets_around(feature):
        native = feature.is_native(arch, toolkits.PINS[toolkit].version)
        assert compiles(probe, toolkit, arch) == native, (toolkit, arch)
        assert compiles(guarded, toolkit, arch) == native, (toolkit, arch)
        answers.add(native)
    assert answers == {True, False}


@pytest.mark.toolkits
@pytest.mark.parametrize(
    ("toolkit", "sm", "prefetches"),
    [("12.8", 100, True), ("12.8", 120, False), ("12.9", 121, False), ("13.0", 120, True)],
)
def test_loops_prefetch_except_where_that_crashes_ptxas(toolkit, sm, prefetches):
    source, found = Source.read(GENERATED, "basic_f32.cu"), toolkits.find(toolkit)
    assert "where_f32_strided" in compile_source(source, Build(found, (Arch(sm),))).log
    ptx = compile_source(source, Build(found, (Arch(sm),), "ptx")).path.read_text()
    assert ("prefetch.global" in ptx) == prefetches


TESTS_OF_THE_BUILD = {
    "#if defined(__GNUC__)",
    "#if defined(__GNUC__) && !defined(__CUDACC_RTC__)",
    "#if defined(__cplusplus)",
    "#if defined(__cpp_exceptions)",
    "#if defined(__CUDACC_RDC__)",
}


def test_every_guard_in_the_output_comes_from_the_table():
    known = {guard(name) for name in (*FEATURES, "device_code")} | {
        guard_against(name) for name in DEFECTS
    }
    known |= TESTS_OF_THE_BUILD
    found = {
        directive
        for path in GENERATED.rglob("*.*")
        for directive in re.findall(
            r"^\s*#\s*(?:el)?if(?:.*\\\n)*.*", path.read_text(), re.MULTILINE
        )
    }
    assert found and {directive.strip() for directive in found} <= known
    for source in (*(ROOT / "codegen/emit/templates").rglob("*.j2"), *plain_sources().values()):
        written = re.findall(r"#\s*(?:el)?if(?! CUSPEC_).*", source.read_text())
        assert set(written) <= TESTS_OF_THE_BUILD, source


@pytest.mark.toolkits
@pytest.mark.parametrize("name", [name for name in toolkits.PINS if name != toolkits.NVCC])
def test_the_table_knows_the_architectures_that_each_toolkit_does(name):
    script = (
        "import ctypes, sys; nvrtc = ctypes.CDLL(sys.argv[1]); found = (ctypes.c_int * 64)()\n"
        "nvrtc.nvrtcGetSupportedArchs(found); print(*found)"
    )
    listed = set(map(int, shell(sys.executable, "-c", script, toolkits.find(name).program).split()))
    known = {sm for sm in KNOWN_SM if toolkits.PINS[name].supports(Arch(sm))}
    assert known == {sm for sm in listed if sm >= 53}


@pytest.mark.toolkits
def test_an_architecture_that_only_the_newest_toolkit_knows_builds(project):
    cuspec("generate", "--ops", "add", "--dtypes", "f8e4m3")
    assert "nvrtc-13.5" in cuspec("compile", "--arch", "sm_107").out


def test_the_ci_matrix_crosses_every_guard_both_ways():
    cells = [(arch, toolkits.PINS[name].version) for name, arch in matrix.guard_crossing_targets()]
    for feature in FEATURES.values():
        if feature.name != "half_arithmetic":  # its other side is the CPU
            assert {feature.is_native(*cell) for cell in cells} == {True, False}, feature.name
    assert {(Arch(89), (11, 8)), (Arch(89), (12, 1))} <= set(cells)


CELLS = list(itertools.product(ARCHS, [(11, 8), (12, 0), (12, 1), (12, 8), (13, 0)]))


def expected_answers():
    def answers(cell):
        by_feature = {name: feature.is_native(*cell) for name, feature in FEATURES.items()}
        yield from by_feature.values()
        yield from (by_feature.get(x.feature, x.name != "f8e4m3fnuz") for x in dtypes.ALL)

    return "".join(str(int(answer)) for cell in CELLS for answer in answers(cell))


def targets():
    return [(x.sm, major * 100 + minor, str(bool(x.suffix)).lower()) for x, (major, minor) in CELLS]


def test_the_cpp_table_gives_the_same_answers(tmp_path):
    questions = [f"Feature::{name}" for name in FEATURES]
    questions += [f"DType::{x.name.replace('bool', 'boolean')}" for x in dtypes.ALL]
    listed = ", ".join(
        f"Target{{{sm}, {toolkit}, {specific}}}" for sm, toolkit, specific in targets()
    )
    prints = "".join(f"std::cout << is_native({question}, target);" for question in questions)
    (tmp_path / "main.cpp").write_text(
        '#include <iostream>\n#include "cuspec/capabilities.h"\nusing namespace cuspec;\n'
        f"int main() {{ for (Target target : {{{listed}}}) {{ {prints} }} }}"
    )
    shell(
        "g++",
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        f"-I{GENERATED}",
        "main.cpp",
        cwd=tmp_path,
    )
    assert shell(tmp_path / "a.out") == expected_answers()


@pytest.mark.rust
def test_the_rust_table_gives_the_same_answers(tmp_path):
    questions = [f"Feature::{camel_case(name)}" for name in FEATURES]
    questions += [f"DType::{camel_case(dtype.name)}" for dtype in dtypes.ALL]
    prints = "".join(
        f'print!("{{}}", {question}.is_native(target) as u8);' for question in questions
    )
    listed = ", ".join(f"({sm}, {toolkit}, {specific})" for sm, toolkit, specific in targets())
    (tmp_path / "main.rs").write_text(
        f'#[path = "{GENERATED}/cuspec/capabilities.rs"] mod table; use table::*;\n'
        f"fn main() {{ for (sm, toolkit, arch_specific) in [{listed}] {{"
        f"let target = Target {{ sm, toolkit, arch_specific }}; {prints} }} }}"
    )
    shell("rustc", "--edition=2021", "-Dwarnings", "main.rs", cwd=tmp_path)
    assert shell(tmp_path / "main") == expected_answers()


def test_list_shows_the_table(project):
    pascal = json.loads(cuspec("list", "--arch", "sm_61", "--json").out)["dtypes"]
    assert (pascal["f16"], pascal["bf16"], pascal["f8e4m3"]) == ("native", "emulated", "emulated")
    assert re.search(r"f8e4m3 +emulated", cuspec("list", "--arch", "8.9", "--toolkit", "12.0").out)
    assert re.search(r"f8e4m3 +native", cuspec("list", "--arch", "sm_89").out)
    assert re.search(r"f8e4m3fnuz +emulated", cuspec("list", "--arch", "sm_120a").out)


def test_list_names_the_options_that_have_no_effect():
    assert cuspec("list", "--arch", "sm_89", "--toolkit", "12.0").err == ""
    assert "--dtypes has no effect" in cuspec("list", "--arch", "sm_89", "--dtypes", "f16").err
    assert "--toolkit has no effect" in cuspec("list", "add", "--toolkit", "12.0").err


def test_without_emulation_the_error_names_dtype_and_architecture(project):
    (project / "cuspec.toml").write_text('emulate = false\nops = ["add"]\ndtypes = ["f8e4m3"]')
    cuspec("generate")
    cuspec("compile", "--arch", "sm_89")
    assert "f8e4m3 is not native on sm_80" in cuspec("compile", "--arch", "sm_80", expect=1).out
