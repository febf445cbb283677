"""Each block makes a tile of the result, or a share of its depth (split-K)."""

from collections.abc import Iterator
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
_N, _COLUMNS, _DEPTH, _SPLITS = map(Axis, ("n", "columns", "depth", "splits"))


def _product(op: str, tile: Tile, *parameters: Parameter) -> Skeleton:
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


def _dense_tile(dtype: DType) -> Tile:
    """Without tensor cores a tile is made 16 rows at a time, so a tall one gains nothing."""
    return Tile(32, 128) if dtype is F32 else Tile(128, 256)


def _result(*rows: Size) -> tuple[Parameter, ...]:
    return written("out", None, (*rows, _COLUMNS)), output_type_parameter("out_type")


def _workspace(repeats: Size) -> Parameter:
    return ticketed_workspace(16 * repeats * _N * divide_up(_COLUMNS, 4))


def _matmul(dtype: DType) -> Iterator[Skeleton]:
    matrices, repeats = Axes("matrices"), Axis("batch") * _SPLITS
    yield _product(
        "matmul",
        replace(_dense_tile(dtype), repeats=repeats),
        *counts(_N, _COLUMNS, _DEPTH),
        count("batch", matrices),
        *counts(_SPLITS),
        read("a", dtype, (matrices, _N, _DEPTH)),
        read("b", dtype, (matrices, _DEPTH, _COLUMNS)),
        switch("transposed"),
        *map(optional_scale, ("scale_a", "scale_b")),
        *_result(matrices, _N),
        _workspace(repeats),
        layout_parameter("layout", 2),
    )


def _grouped_matmul(dtype: DType) -> Iterator[Skeleton]:
    experts = Axis("experts")
    yield _product(
        "grouped_matmul",
        replace(_dense_tile(dtype), groups=experts),
        *counts(_N, _COLUMNS, _DEPTH, experts),
        read("x", dtype, (_N, _DEPTH)),
        read("weights", dtype, (experts, _DEPTH, _COLUMNS)),
        switch("transposed"),
        read("offsets", I64, (experts + 1,)),
        read("routing", F32, (_N,), is_optional=True),
        *map(optional_scale, ("scale_x", "scale_weights")),
        *_result(_N),
    )


def _mx_linear(dtype: DType, code: DType) -> Iterator[Skeleton]:
    rows, depth = Axes("rows"), replace(_DEPTH, multiple_of=constants.block_size)

    def with_tile(height: int, width: int) -> Skeleton:
        return _product(
            "mx_linear",
            Tile(height, width, repeats=_SPLITS),
            count("n", rows),
            *counts(_COLUMNS, depth, _SPLITS),
            read("x", dtype, (rows, depth)),
            read("codes", code, (_COLUMNS, depth)),
            read("scales", BYTE, (_COLUMNS, depth // constants.block_size), holds=SCALE),
            *_result(rows),
            _workspace(_SPLITS),
        )

    # The wider one suits Hopper's own tensor cores, which only bf16 uses.
    for form, tile in {"decode": (16, 32), "medium": (64, 128 if dtype is F16 else 256)}.items():
        summary = f"The form of mx_linear that is fastest for up to {tile[0]} rows."
        yield replace(with_tile(*tile), name=f"{{op}}_{form}_{{dtypes}}", summary=summary)
    yield with_tile(128, 256)


FAMILY = hand_written(
    {"matmul": _matmul, "grouped_matmul": _grouped_matmul, "mx_linear": _mx_linear}
)
