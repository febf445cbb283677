"""Reductions over any axes, generated from their formulas."""
