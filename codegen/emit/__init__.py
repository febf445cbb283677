"""From a spec and a dtype to CUDA text."""
