"""Gated activations, rounded once."""

from codegen import FLOATS, Value, elementwise, gelu, silu


@elementwise(dtypes=FLOATS)
def silu_mul(gate: Value, up: Value) -> Value:
    """SiLU of the gate, times the up projection."""
    return silu(gate) * up


@elementwise(dtypes=FLOATS)
def gelu_mul(gate: Value, up: Value) -> Value:
    """GELU of the gate, times the up projection."""
    return gelu(gate) * up
