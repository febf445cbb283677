"""Runs NVRTC once, as a script: a process can hold only one toolkit's libraries.

Arguments: LIBRARY SOURCE OUTPUT OPTION... The suffix of OUTPUT picks PTX or a cubin.
"""

import ctypes
import sys
from pathlib import Path


def _fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return buffer.raw


def main(library: str, source: str, output: str, *options: str) -> int:
    for builtins in Path(library).parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(library)
    program = ctypes.c_void_p()
    text = Path(source).read_bytes()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, source.encode(), 0, None, None)
    encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), encoded)
    sys.stdout.buffer.write(_fetch(nvrtc, program, "ProgramLog").rstrip(b"\0"))
    if status:
        return 1
    if output.endswith(".ptx"):
        Path(output).write_bytes(_fetch(nvrtc, program, "PTX").rstrip(b"\0"))
    else:
        Path(output).write_bytes(_fetch(nvrtc, program, "CUBIN"))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
