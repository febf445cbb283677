"""How many blocks a launch is fastest with. The launchers' C++ is made from these functions too."""

import inspect
from typing import Any

from codegen.kernel import constants
from codegen.kernel.sizes import divide_up, larger, power_of_two, smaller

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


def teams(n: Any, length: Any, lanes: Any, elements_per_block: Any) -> Any:
    """For n rows that each have a team of threads. Few rows get larger teams."""
    block = constants.block_threads
    share = larger(divide_up(constants.filling_threads, n), constants.fewest_members)
    needed = divide_up(length // lanes, elements_per_block // (block * lanes))
    size = power_of_two(larger(needed, smaller(length // lanes, share)), block)
    return divide_up(n * size, block)


def workers(n: Any, length: Any, lanes: Any, elements_per_block: Any, most_workers: Any) -> Any:
    """The same where a bounded number of teams take the rows in turn."""
    return teams(smaller(n, most_workers), length, lanes, elements_per_block)


def persistent(n: Any, most_workers: Any) -> Any:
    """For n rows that a bounded number of blocks, or of clusters, take in turn."""
    return smaller(n, most_workers)


def teams_for_pieces(n: Any, length: Any, lanes: Any, elements_per_block: Any) -> Any:
    """The same where a long row goes in pieces. Few rows go in smaller ones."""
    block = constants.block_threads
    pieces = larger(divide_up(length // lanes * lanes, elements_per_block), 1)
    small = n * divide_up(length, lanes * block * constants.small_batch_slots)
    usual = teams(n * pieces, length, lanes, elements_per_block)
    return larger(usual, smaller(small, constants.filling_threads // block))


def clusters(n: Any) -> Any:
    """Each row has one."""
    return n


def cluster_size(n: Any, length: Any, elements_per_block: Any) -> Any:
    """As many blocks as can keep a row in shared memory, or for few rows more."""
    spread = smaller(divide_up(length, elements_per_block // 8), divide_up(512, n))
    wanted = larger(larger(divide_up(length, elements_per_block), spread), 1)
    return smaller(wanted, constants.largest_cluster)


def cluster_for_width(length: Any, elements_per_block: Any) -> Any:
    """As many blocks as can keep a row in registers, however many rows there are."""
    return smaller(larger(divide_up(length, elements_per_block), 1), constants.largest_cluster)


RULES = [x for x in vars().values() if inspect.isfunction(x) and x.__module__ == __name__]
BY_NAME = {rule.__name__: (rule, tuple(inspect.signature(rule).parameters)) for rule in RULES}
