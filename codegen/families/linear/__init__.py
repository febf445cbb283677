"""Linear layers on packed low-bit weights."""
