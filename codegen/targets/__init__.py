"""Kernel names, parameter lists and launch rules."""
