"""The shape of the loop skeletons, for both their headers and the launch rules."""

access_bytes = 16
block = 256
max_rank = 8
strided_passes = 2  # packs for each thread, which share the cost of reading the layout
tile_edges = {1: 128, 2: 64, 4: 64, 8: 32}  # of a transposing copy, by the element's bytes
tile_passes = 4
table_passes = 4  # packs for each thread, which share the cost of filling the table
reduce_tasks = 2048  # the most into which a reduction with few results is split
ticket_bytes = 4 * reduce_tasks // 2  # a counter for each tile that can be split
sort_run = 2048  # columns that one block sorts
conv_channels = 8  # that one thread makes
