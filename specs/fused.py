"""Gated activations, rounded once."""

from codegen import Value, elementwise, gelu, silu
from codegen.dtypes import ALL_FLOATS


@elementwise(dtypes=ALL_FLOATS)
def silu_mul(gate: Value, up: Value) -> Value:
    """SiLU of the gate, times the up projection."""
    return silu(gate) * up


@elementwise(dtypes=ALL_FLOATS)
def gelu_mul(gate: Value, up: Value) -> Value:
    """GELU of the gate, times the up projection."""
    return gelu(gate) * up
