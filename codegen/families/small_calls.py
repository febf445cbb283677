"""The calls whose host time `bench --host` measures. Each takes a GPU next to no time."""

from typing import Any

_ROWS, _WIDTH = 8, 256


def small_calls(torch: Any) -> list[tuple[Any, ...]]:
    """A label, our op and its arguments, and eager's function and its arguments."""
    x, weights = (torch.randn(n, _WIDTH, device="cuda").bfloat16() for n in (_ROWS, _WIDTH))
    row, codes = weights[0], weights.to(torch.float8_e4m3fn)
    scales = torch.full((_WIDTH, _WIDTH // 32), 127, dtype=torch.uint8, device="cuda")
    return [
        ("add", "add", (x, x), torch.add, (x, x)),
        ("bias add", "add", (x, row), torch.add, (x, row)),
        ("rms_norm", "rms_norm", (x, row), torch.nn.functional.rms_norm, (x, (_WIDTH,), row, 1e-5)),
        ("sum", "sum", (x, 1), torch.sum, (x, 1)),
        ("mx_linear", "mx_linear", (x, codes, scales), torch.nn.functional.linear, (x, weights)),
    ]
