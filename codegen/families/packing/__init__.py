"""Between a checkpoint's low-bit weights and the layout that the linear layers read."""
