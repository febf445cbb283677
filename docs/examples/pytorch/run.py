"""cuspec generate && pip install --no-build-isolation ./generated && python run.py

Only the first of these steps needs cuspec.
"""

import demo_kernels  # noqa: F401  (it registers the ops)
import torch

ops = torch.ops.demo_kernels


@torch.compile(fullgraph=True, dynamic=True)
def block(x, residual, bias):
    codes, scales, total = ops.add_rms_norm_fp8(ops.add(x, bias), residual, eps=0.0)
    return codes.float() * scales[:, None], ops.sum(total, [1])


x = torch.tensor([[1.0, -3.0], [5.0, 5.0]], device="cuda", dtype=torch.bfloat16)
normalized, sums = block(x, torch.zeros_like(x), torch.ones_like(x[0]))
print(normalized.round(decimals=3).tolist(), sums.tolist())
