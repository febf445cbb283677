"""The cuspec command."""
