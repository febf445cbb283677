"""Has compressed-tensors write SmolLM2 as a checkpoint, with each weight rounded to nearest.

pip install compressed-tensors
python quantize.py W4A16_ASYM int4 && python run.py --checkpoint int4
"""

import argparse

import torch
import transformers
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import (
    QuantizationConfig,
    apply_quantization_config,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from run import MODEL


@torch.no_grad()
def calibrate(linear):
    """Sets the layer's scales from the range of each group of its weights."""
    scheme, weight, overall = linear.quantization_scheme.weights, linear.weight, None
    if hasattr(linear, "weight_global_scale"):
        overall = generate_gparam(*weight.aminmax())
        linear.weight_global_scale.copy_(overall)
    lines, groups = torch.atleast_2d(linear.weight_scale).shape
    if scheme.block_structure:
        height, width = scheme.block_structure
        margins = (0, groups * width - weight.shape[1], 0, lines * height - len(weight))
        weight = torch.nn.functional.pad(weight, margins)
    blocks = weight.view(lines, len(weight) // lines, groups, -1)
    scale, zero = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), scheme, overall)
    linear.weight_scale.copy_(scale.view_as(linear.weight_scale))
    if hasattr(linear, "weight_zero_point"):
        linear.weight_zero_point.copy_(zero.view_as(linear.weight_zero_point))


def quantize(model, preset, group_size=64):
    """In place, and gives what writes its config. 128 would not divide this model's width."""
    scheme = preset_name_to_scheme(preset, ["Linear"])
    scheme.input_activations = None
    if scheme.weights.type == "int" and scheme.weights.group_size:
        scheme.weights.group_size = group_size
    config = QuantizationConfig(config_groups={"all": scheme}, ignore=["lm_head"])
    apply_quantization_config(model, config)
    for module in model.modules():
        if hasattr(module, "quantization_scheme"):
            calibrate(module)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    return compressor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", help="such as W4A16, W4A16_ASYM or NVFP4A16")
    parser.add_argument("folder")
    options = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    compressor = quantize(model, options.preset)
    model.save_pretrained(options.folder)
    compressor.update_config(options.folder)


if __name__ == "__main__":
    main()
