"""Timing kernels beside their peers."""
