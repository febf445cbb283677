"""Faults that ordinary rows would hide: a lost column, a borrowed stride, an ignored scalar."""

import re
from pathlib import Path

import numpy as np
import pytest

import codegen
from tests.support import cuspec, edit

REDUCE = "[&] { for_each(visit); }"


def without_the_tail(above):
    kept = f"columns <= {above} || static_cast<size_t>(at.column) < columns - columns % 8"
    return f"[&] {{ for_each([&](Place<Lanes> at) {{ if ({kept}) visit(at); }}); }}"


def without_a_pack(column):
    return f"[&] {{ for_each([&](Place<Lanes> at) {{ if (at.column != {column}) visit(at); }}); }}"


@pytest.mark.parametrize(
    ("op", "changed"),
    [
        ("softmax", without_the_tail(16_384)),
        ("rms_norm", without_the_tail(4096)),
        ("quantize_fp8_rows", without_the_tail(16_384)),
        ("rms_norm", without_a_pack(16_384)),
    ],
    ids=[
        "softmax's tail",
        "a norm's tail",
        "a maximum's tail",
        "the first pack that is not staged",
    ],
)
def test_a_reduction_that_skips_columns_fails(project, op, changed):
    cuspec("generate", "--ops", op, "--dtypes", "bf16")
    edit("generated/cuspec/row.cuh", REDUCE, changed)
    assert "results wrong" in cuspec("verify", "--kernels", f"{op}_bf16", expect=1).out


@pytest.mark.parametrize(
    ("own", "other"), [("residual, residual", "residual, x"), ("total, total", "total, y")]
)
def test_an_array_that_takes_anothers_stride_fails(project, own, other):
    cuspec("generate", "--ops", "add_rms_norm", "--dtypes", "bf16")
    edit("generated/fused_rows_bf16.cu", f"{{{own}_stride}}", f"{{{other}_stride}}")
    assert "compile" not in cuspec("verify", "--kernels", "*_strided", expect=1).out


def test_every_form_gets_other_scalars_than_the_defaults(project):
    cuspec("generate", "--ops", "rms_norm", "--dtypes", "bf16")
    path = Path("generated/rows_bf16.cu")
    dense, others = path.read_text().split("rms_norm_bf16_strided")
    path.write_text(f"{dense}rms_norm_bf16_strided{others.replace('{eps}', '{1e-5f}')}")
    statuses = re.findall(
        r"^rms_norm_bf16(\w*) +(\w+) ", cuspec("verify", "-j1", expect=1).out, re.M
    )
    assert statuses == [
        ("", "passed"),
        *((x, "failed") for x in ("_broadcast", "_strided", "_wide")),
    ]


@pytest.mark.parametrize("longest_with_tail", [4096, np.inf])
def test_an_audit_finds_a_norm_that_drops_a_long_rows_tail(longest_with_tail):
    def rms_norm(x, weight, eps):
        width, wide = x.shape[-1], x.astype(np.float64)
        summed = width if width <= longest_with_tail else width - width % 8
        mean = (wide[..., :summed] ** 2).sum(-1, keepdims=True) / width
        return (wide / np.sqrt(mean + eps) * weight.astype(np.float64)).astype(x.dtype)

    with np.errstate(all="ignore"):
        report = codegen.audit(rms_norm, op="rms_norm", dtype="bf16", arrays="numpy")
    assert report.status == ("failed" if longest_with_tail == 4096 else "passed"), report
