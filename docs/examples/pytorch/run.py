"""Builds the extension and calls it: python run.py /path/to/generated

Kernels: cuspec generate --ops silu_mul --dtypes f8e4m3
"""

import sys
from pathlib import Path

import torch
from torch.utils.cpp_extension import load

kernels = Path(sys.argv[1])
load(
    "demo",
    sources=[str(Path(__file__).with_name("extension.cpp")), str(kernels / "fused_f8e4m3.cu")],
    extra_include_paths=[str(kernels)],
    is_python_module=False,
)

gate = torch.tensor([-2.0, 0.0, 1.0, 8.0], device="cuda").to(torch.float8_e4m3fn)
up = torch.tensor([4.0, 3.0, 2.0, 0.5], device="cuda").to(torch.float8_e4m3fn)
print(torch.ops.demo.silu_mul(gate, up).float().tolist())
