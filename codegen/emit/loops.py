"""The shape of the loop skeletons, for both their headers and the launch rules."""

access_bytes = 16
block = 256
filling_blocks = 1024  # about as many as a large GPU runs at once
max_rank = 8
tile_edges = {1: 128, 2: 64, 4: 64, 8: 32}  # of a transposing copy, by the element's bytes
tile_passes = 4
row_depth = 4  # packs of a row that each thread keeps in registers
reduce_tasks = 512  # the most into which a reduction with few results is split
sort_run = 2048  # columns that one block sorts
conv_channels = 8  # that one thread makes
bundle_planes = 16  # of which one thread makes the same pixel
select_passes, gather_passes = 4, 8  # packs, or gathered elements, for each thread
mx_block = 32  # elements that share a scale
quantize_passes, dequantize_passes = 6, 3  # packs for each thread
# By a product's tile: its teams along the depth, and the blocks that share a multiprocessor.
product_tiles = {
    (16, 32): (4, 4),
    (32, 128): (1, 3),
    (64, 128): (1, 2),
    (64, 256): (1, 1),
    (128, 256): (1, 1),
}
split_depth = 128  # a matrix product is split at multiples of this

# Callers size a reduction's workspace by these, so they cannot grow. They allow 2048 tasks.
ticket_bytes = 4096
partial_slots = 524_288
