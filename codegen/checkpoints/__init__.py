"""Reads quantized layers as their writers store them, and packs them for `linear`."""
