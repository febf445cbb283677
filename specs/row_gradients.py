"""The backward of softmax, the norms and the loss, derived from their specs."""

from codegen import add_rms_norm, cross_entropy, layer_norm, log_softmax, rms_norm, softmax
from codegen.language.decorators import declare_backward

for op in (softmax, log_softmax, rms_norm, layer_norm, add_rms_norm, cross_entropy):
    declare_backward(op, "f32 f16 bf16")
