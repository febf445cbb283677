"""The spec language: tracing, primitives, declarations and their loading."""
