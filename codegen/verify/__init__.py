"""Running kernels against their references."""
