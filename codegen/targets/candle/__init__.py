"""The drop-in for the candle-kernels crate: its names, parameter lists and launch shapes."""
