"""Loading and launching kernels, on the CPU or a GPU."""
