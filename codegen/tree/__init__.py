"""Writing, checking and comparing generated folders."""
