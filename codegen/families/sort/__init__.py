"""Sorting along rows."""
