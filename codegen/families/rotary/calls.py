"""Calls of rotary embedding."""

from typing import Any

from codegen.errors import InputError
from codegen.kernel.record import Role
from codegen.runtime.binding import bind
from codegen.runtime.call import Op
from codegen.runtime.layout import make_layout
from codegen.runtime.tensors import row_major


def _rotate(op: Op, x: Any, cos: Any, sin: Any, dtype: object, is_interleaved: bool) -> Any:
    with op.arrays([x, cos, sin], dtype) as library:
        source, cosines = library.contiguous(x), library.contiguous(cos)
        by_tables = {x.dtypes(Role.INPUT)[-1]: x for x in op.kernels_for(source.dtype)}
        if cosines.dtype not in by_tables:
            raise InputError(
                f"{op.name}: x is {source.dtype}, but cos is {cosines.dtype}; "
                f"both tables must be {' or '.join(map(str, by_tables))}"
            )
        call = bind(op, library, by_tables[cosines.dtype], x=source, cos=cosines, sin=sin)
        pairs, table = (*source.shape[:-1], cosines.shape[-1]), cosines.shape
        sizes = zip(table[::-1], pairs[::-1], strict=False)
        if len(table) > len(pairs) or not all(x in (1, y) for x, y in sizes):
            raise InputError(
                f"{op.name}: x of shape {source.shape} needs cos and sin that broadcast to "
                f"{pairs}; theirs is {table}"
            )
        strides = row_major(pairs if is_interleaved else source.shape)
        return call.run(layout=make_layout(pairs, strides, cosines.strides_in(pairs)))


def rope(op: Op, /, x: Any, cos: Any, sin: Any, *, dtype: object = None) -> Any:
    return _rotate(op, x, cos, sin, dtype, is_interleaved=False)


def rope_interleaved(op: Op, /, x: Any, cos: Any, sin: Any, *, dtype: object = None) -> Any:
    return _rotate(op, x, cos, sin, dtype, is_interleaved=True)


CALLS = {"rope": rope, "rope_interleaved": rope_interleaved}
