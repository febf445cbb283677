"""Finding and running compilers."""
