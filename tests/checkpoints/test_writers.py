"""The writers' own packages quantize a layer of SmolLM2, and decode it. `make writers-test` runs these."""

import copy
import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

import codegen
from tests.support import ROOT, cuspec, shell

pytestmark = pytest.mark.writers
EXAMPLE = ROOT / "docs/examples/smollm"


def module_of(package, path):
    """One file of a package whose own import would need a GPU, or more packages."""
    spec = importlib.util.spec_from_file_location(
        package, Path(importlib.util.find_spec(package).origin).parent / path
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


@pytest.fixture(scope="module")
def k(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writers")
    cuspec(
        "generate", "--out", folder, "--kernels", "linear_*_narrow_*16_*,linear_*reorder*,!*e5m2"
    )
    return codegen.load(folder, "cpu")


@pytest.fixture(scope="module")
def quantize():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        return importlib.import_module("quantize")


@pytest.fixture(scope="module")
def layer(quantize, torch):
    """Its weights are (576, 1536)."""
    model = quantize.transformers.AutoModelForCausalLM.from_pretrained(
        quantize.MODEL, dtype=torch.bfloat16
    )
    return model.model.layers[7].mlp.down_proj.requires_grad_(False)


def assert_decodes_as(k, torch, packed, decoded, dtype, tolerance=0):
    """A row of x with a single 1 gives the weights at that depth."""
    depths = torch.arange(5, decoded.shape[1], 97)
    ours = k.linear(torch.eye(decoded.shape[1], dtype=dtype)[depths], packed, out_dtype="f32")
    assert decoded.abs().max() > 0.1
    torch.testing.assert_close(ours, decoded.T[depths].float(), rtol=tolerance, atol=0)


@pytest.mark.parametrize(
    ("preset", "group"),
    [
        ("W4A16", 32), ("W4A16", 128), ("W4A16_ASYM", 64), ("W4A16_ASYM", 128), ("W4A16_ASYM", 1536), ("NVFP4A16", 0),
        ("MXFP4A16", 0), ("MXFP8A16", 0), ("FP8", 0), ("FP8_DYNAMIC", 0), ("FP8_BLOCK", 0),
    ],
)  # fmt: skip
def test_compressed_tensors(k, torch, quantize, layer, preset, group):
    model = torch.nn.Sequential(copy.deepcopy(layer))
    compressor = quantize.quantize(model, preset, group)
    config = compressor.quantization_config.model_dump(mode="json")
    packed = k.pack_checkpoint(model[0].state_dict(), config)
    compressor.decompress_model(model)
    # It rounds every weight to bf16, and NVFP4's scales too. We round only those of int4.
    assert_decodes_as(k, torch, packed, model[0].weight, torch.bfloat16, 0 if group else 2**-7)


def rounded_to_groups(torch, layer, g_idx):
    """An f16 layer whose weights are on a grid, with its scales and zero points as (N, groups)."""
    weight = layer.weight.half()
    low, high = (
        weight[:, g_idx.argsort()].view(len(weight), int(g_idx.max()) + 1, -1).aminmax(dim=-1)
    )
    scales = (high - low) / 15
    zeros = (-low / scales).round().clamp(1, 15)  # AutoGPTQ corrupts a zero point of 0
    codes = (weight / scales[:, g_idx] + zeros[:, g_idx]).round().clamp(0, 15)
    linear = torch.nn.Linear(*weight.shape[::-1], bias=False, dtype=torch.half).requires_grad_(
        False
    )
    linear.weight.copy_((codes - zeros[:, g_idx]) * scales[:, g_idx])
    return linear, scales, zeros


@pytest.mark.parametrize("is_scattered", [False, True])
def test_autogptq(k, torch, layer, is_scattered):
    g_idx = (torch.randperm(1536) if is_scattered else torch.arange(1536)).int() // 128
    theirs = module_of("auto_gptq", "nn_modules/qlinear/qlinear_cuda.py").QuantLinear(
        4, 128, 1536, 576, bias=False
    )
    theirs.pack(*rounded_to_groups(torch, layer, g_idx), g_idx)
    packed = k.pack_checkpoint(
        theirs.state_dict(), {"quant_method": "gptq", "bits": 4, "group_size": 128}
    )
    assert_decodes_as(k, torch, packed, theirs(torch.eye(1536, dtype=torch.half)).T, torch.half)


def test_autoawq(k, torch, layer, monkeypatch):
    root = Path(importlib.util.find_spec("awq").origin).parent
    for name in (
        "awq",
        "awq.modules",
        "awq.modules.linear",
        "awq.utils",
    ):  # without their __init__.py
        package = type(sys)(name)
        package.__path__ = [str(root.parent.joinpath(*name.split(".")))]
        monkeypatch.setitem(sys.modules, name, package)
    gemm = importlib.import_module("awq.modules.linear.gemm")
    linear, scales, zeros = rounded_to_groups(torch, layer, torch.arange(1536) // 128)
    theirs = gemm.WQLinear_GEMM.from_linear(
        linear, 4, 128, scales=scales.T.contiguous(), zeros=zeros.T.contiguous()
    )
    decoded = gemm.dequantize_gemm(theirs.qweight, theirs.qzeros, theirs.scales, 4, 128)
    assert_decodes_as(k, torch, k.pack_checkpoint(theirs.state_dict()), decoded.T, torch.half)


def test_modelopt(k, torch, layer):
    kind = importlib.import_module("modelopt.torch.quantization.qtensor").NVFP4QTensor
    codes, scales, overall = kind.quantize(layer.weight, 16)
    packed = k.pack_checkpoint(
        {"weight": codes._quantized_data, "weight_scale": scales, "weight_scale_2": overall}
    )
    decoded = codes.dequantize(
        torch.float32, scale=scales, double_scale=overall, block_sizes={-1: 16}
    )
    assert_decodes_as(k, torch, packed, decoded, torch.bfloat16, 2**-22)


def test_deepseek_as_transformers_writes_it(k, torch, layer):
    integration = importlib.import_module("transformers.integrations.finegrained_fp8")
    config = importlib.import_module("transformers").FineGrainedFP8Config()
    quantizer = type("Quantizer", (), {"quantization_config": config})
    stored = integration.Fp8Quantize(quantizer).convert({"layer.weight": [layer.weight[:512]]})
    tensors = {name.removeprefix("layer."): x for name, x in stored.items()}
    decoded = tensors["weight"].float() * tensors["weight_scale_inv"].kron(torch.ones(128, 128))
    torch.testing.assert_close(decoded, layer.weight[:512].float(), rtol=2**-4, atol=1e-3)
    assert_decodes_as(
        k, torch, k.pack_checkpoint(tensors, config.to_dict()), decoded, torch.bfloat16, 2**-22
    )


def test_gpt_oss_as_transformers_decodes_it(k, torch, layer):
    decode = importlib.import_module("transformers.integrations.mxfp4").convert_moe_packed_tensors
    blocks = torch.randint(256, (64, 4, 16), dtype=torch.uint8)
    scales = torch.randint(120, 130, (64, 4), dtype=torch.uint8)
    packed = k.pack_checkpoint({"blocks": blocks, "scales": scales}, {"quant_method": "mxfp4"})
    assert_decodes_as(k, torch, packed, decode(blocks[None], scales[None])[0].T, torch.bfloat16)


@pytest.mark.parametrize("preset", ["W4A16_ASYM", "NVFP4A16"])
def test_the_language_model_generates_from_a_checkpoint(project, preset):
    shutil.copytree(EXAMPLE, project, dirs_exist_ok=True)
    cuspec("generate")
    shell(sys.executable, "quantize.py", preset, "stored")
    printed = shell(
        sys.executable,
        "run.py",
        "--checkpoint",
        "stored",
        "--prompt",
        "The capital of France is",
        "--tokens",
        "4",
    )
    assert "4 of 4 tokens are the greedy choice of transformers" in printed
