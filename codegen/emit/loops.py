"""The shape of the loop skeletons, for both their headers and the launch rules."""

access_bytes = 16
block = 256
map_depth = 2
table_depth = 4
