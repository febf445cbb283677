"""How many blocks a launch is fastest with. The launchers' C++ is made from these functions too."""

from typing import Any

from codegen.kernel import constants
from codegen.kernel.sizes import divide_up, larger, smaller

MOST_BLOCKS = 2**31 - 1


def spread(n: Any, elements_per_block: Any, fewest_per_block: Any) -> Any:
    """A short array is spread more thinly, to fill the GPU."""
    thinly = smaller(divide_up(n, fewest_per_block), constants.filling_blocks)
    return larger(divide_up(n, elements_per_block), thinly)


def whole_rows(n: Any, length: Any, elements_per_block: Any) -> Any:
    """For n rows, of which each needs at most one block."""
    return divide_up(n * smaller(length, elements_per_block), elements_per_block)


def split_rows(n: Any, length: Any, elements_per_block: Any, most_blocks: Any) -> Any:
    """For n rows that blocks can share."""
    return smaller(divide_up(n * larger(length, 1), elements_per_block), most_blocks)


def tiles(n: Any, columns: Any, height: Any, width: Any, repeats: Any, groups: Any) -> Any:
    """For a matrix product. Each group of rows may end in a partial tile."""
    return (divide_up(n, height) + groups) * divide_up(columns, width) * repeats


RULES = (spread, whole_rows, split_rows, tiles)
