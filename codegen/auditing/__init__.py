"""Holds code that cuspec did not write to a spec."""
