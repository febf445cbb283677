"""The backward of the activations, derived from their specs."""

from codegen import (
    elu,
    gelu,
    gelu_mul,
    gelu_tanh,
    leaky_relu,
    relu,
    sigmoid,
    silu,
    silu_mul,
    softplus,
    tanh,
)
from codegen.language.decorators import declare_backward

for op in (
    relu,
    leaky_relu,
    elu,
    sigmoid,
    tanh,
    silu,
    gelu,
    gelu_tanh,
    softplus,
    silu_mul,
    gelu_mul,
):
    declare_backward(op, "f32 f16 bf16")
