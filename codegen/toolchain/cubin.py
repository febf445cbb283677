"""Reads each function's machine code out of a cubin, which is a 64-bit ELF file."""

import struct


def machine_code(cubin: bytes) -> dict[str, bytes]:
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    header_size, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", cubin, table + i * header_size) for i in range(count)]
    names = sections[names_index][1]
    code = {}
    for name_offset, offset, size in sections:
        start = names + name_offset
        name = cubin[start : cubin.index(b"\0", start)].decode()
        if name.startswith(".text."):
            code[name.removeprefix(".text.")] = cubin[offset : offset + size]
    return code
