"""The files with which host code calls a folder's kernels."""
