"""Elementwise ops and casts, generated from their formulas."""
