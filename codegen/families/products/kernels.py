"""Each block makes a tile of the result, or a share of its depth (split-K)."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from codegen.dtypes import F16, F32, I64, DType
from codegen.families.mx.kernels import BYTE, SCALE
from codegen.families.skeleton import Skeleton, hand_written
from codegen.kernel import constants
from codegen.kernel.parameters import (
    count,
    counts,
    optional_scale,
    read,
    switch,
    ticketed_workspace,
    written,
)
from codegen.kernel.record import Launch, Parameter, Tile
from codegen.kernel.sizes import Axes, Axis, Size, divide_up
from codegen.kernel.structs import layout_parameter, output_type_parameter

# By a tile's rows and columns: its teams along the depth, and the blocks on a multiprocessor.
_TILES = {
    (16, 32): (4, 4),
    (32, 128): (1, 3),
    (64, 128): (1, 2),
    (64, 256): (1, 1),
    (128, 256): (1, 1),
}
SCALED = "matmul_scaled"
N, _COLUMNS, _DEPTH, SPLITS = map(Axis, ("n", "columns", "depth", "splits"))


def tiled(op: str, tile: Tile, *parameters: Parameter) -> Skeleton:
    parts, resident = _TILES[tile.rows, tile.columns]
    launch = Launch(tile.columns * parts, tile.rows * tile.columns, "columns", splits_rows=True)
    choices = (f"cuspec::Tile<{tile.rows}, {tile.columns}, {parts}>",)
    return Skeleton(
        f"{op}.cuh",
        op,
        parameters,
        launch,
        choices,
        replace(tile, resident_blocks=resident),
        resident,
    )


def in_three_tiles(make: Callable[[Tile], Skeleton], suits_warpgroups: bool) -> Iterator[Skeleton]:
    """For a few rows, for some, and for many. Hopper's own tensor cores want a wide tile."""
    middling = Tile(64, 256 if suits_warpgroups else 128)
    for form, tile in {"decode": Tile(16, 32), "medium": middling}.items():
        skeleton = make(tile)
        summary = f"The form of {skeleton.body} that is fastest for up to {tile.rows} rows."
        yield replace(skeleton, name=f"{{op}}_{form}_{{dtypes}}", summary=summary)
    yield make(Tile(128, 256))


def _dense_tile(dtype: DType) -> Tile:
    """Without tensor cores a tile is made 16 rows at a time, so a tall one gains nothing."""
    return Tile(32, 128) if dtype is F32 else Tile(128, 256)


def result(*rows: Size) -> tuple[Parameter, ...]:
    return written("out", None, (*rows, _COLUMNS)), output_type_parameter("out_type")


def workspace(repeats: Size) -> Parameter:
    return ticketed_workspace(16 * repeats * N * divide_up(_COLUMNS, 4))


def _matmul(dtype: DType) -> Iterator[Skeleton]:
    matrices, repeats = Axes("matrices"), Axis("batch") * SPLITS

    def with_scales(*vectors: Parameter) -> Skeleton:
        return tiled(
            "matmul",
            replace(_dense_tile(dtype), repeats=repeats),
            *counts(N, _COLUMNS, _DEPTH),
            count("batch", matrices),
            *counts(SPLITS),
            read("a", dtype, (matrices, N, _DEPTH)),
            read("b", dtype, (matrices, _DEPTH, _COLUMNS)),
            switch("transposed"),
            *map(optional_scale, ("scale_a", "scale_b")),
            *vectors,
            *result(matrices, N),
            workspace(repeats),
            layout_parameter("layout", 2),
        )

    yield with_scales()
    if dtype.is_fp8:
        axes = {"row_scales": N, "column_scales": _COLUMNS}
        yield replace(
            with_scales(*(read(x, F32, (matrices, y), is_optional=True) for x, y in axes.items())),
            body="scaled_matmul",
            pattern=SCALED,
            name="{op}_scaled_{dtypes}",
            summary="The form of matmul with a scale for each row of a and each column of b.",
        )


def _grouped_matmul(dtype: DType) -> Iterator[Skeleton]:
    experts = Axis("experts")
    yield tiled(
        "grouped_matmul",
        replace(_dense_tile(dtype), groups=experts),
        *counts(N, _COLUMNS, _DEPTH, experts),
        read("x", dtype, (N, _DEPTH)),
        read("weights", dtype, (experts, _DEPTH, _COLUMNS)),
        switch("transposed"),
        read("offsets", I64, (experts + 1,)),
        read("routing", F32, (N,), is_optional=True),
        *map(optional_scale, ("scale_x", "scale_weights")),
        *result(N),
    )


def _mx_linear(dtype: DType, code: DType) -> Iterator[Skeleton]:
    rows, depth = Axes("rows"), replace(_DEPTH, multiple_of=constants.block_size)

    def with_tile(tile: Tile) -> Skeleton:
        return tiled(
            "mx_linear",
            replace(tile, repeats=SPLITS),
            count("n", rows),
            *counts(_COLUMNS, depth, SPLITS),
            read("x", dtype, (rows, depth)),
            read("codes", code, (_COLUMNS, depth)),
            read("scales", BYTE, (_COLUMNS, depth // constants.block_size), holds=SCALE),
            *result(rows),
            workspace(SPLITS),
        )

    return in_three_tiles(with_tile, dtype is not F16)


FAMILY = hand_written(
    {"matmul": _matmul, "grouped_matmul": _grouped_matmul, "mx_linear": _mx_linear}
)
