"""cuspec's own names and parameter lists, which the families give."""
