"""To and from NVFP4."""
