"""Builds a folder's ops.cpp or ops.rs, and runs their launches on the cpu back end."""

import ctypes
import re
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint, c_void_p
from pathlib import Path

import numpy as np

from codegen.formats import dtypes
from codegen.kernel.names import camel_case
from codegen.tree.folder import Folder
from tests.support import host_compiler, shell

HERE = Path(__file__).parent
OK, BAD_DTYPE, BAD_SHAPE, BAD_LAYOUT, BAD_INDEX, BAD_ARGUMENT, BAD_WORKSPACE, CUDA_FAILED = range(8)
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror")


def _struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


Tensor = _struct(
    data=c_void_p, device=c_int32 * 2, ndim=c_int32, dtype=ctypes.c_uint8 * 4,
    shape=POINTER(c_int64), strides=POINTER(c_int64), byte_offset=c_size_t,
)  # fmt: skip
List = _struct(values=POINTER(c_int64), count=c_int64)
Context = _struct(stream=c_void_p, workspace=c_void_p, bytes=c_size_t, needed=POINTER(c_size_t))
Status = _struct(code=c_int32, message=ctypes.c_char * 252)
OnLaunch = ctypes.CFUNCTYPE(c_int32, c_char_p, c_uint, c_uint, c_uint, POINTER(c_void_p))


class Header:
    """What a C programmer reads in ops.h."""

    def __init__(self, folder):
        text = (folder / "cuspec/ops.h").read_text()
        self.functions = {
            op: [(x.split()[-2], x.split()[-1]) for x in parameters.split(",")[1:]]
            for op, parameters in re.findall(r"Status cuspec_(\w+)\((.*?)\);", text, re.DOTALL)
        }
        found = re.findall(r"DType Cuspec(\w+) = \{(\d+), (\d+), 1\}", text)
        self.dtypes = {title: (int(code), int(bits)) for title, code, bits in found}


def kernel_stand_ins(*folders):
    """C++ that gives each kernel's name an address."""
    names = [x.name for folder in folders for x in Folder(folder).manifest.kernels]
    return "".join(f'extern "C" void {name}() {{}}\n' for name in names)


def build_c(folder, *flags):
    (folder / "stand_ins.cpp").write_text(kernel_stand_ins(folder))
    sources = [folder / "cuspec/ops.cpp", folder / "stand_ins.cpp", HERE / "runtime_stand_in.cpp"]
    checks = ("-fsanitize=signed-integer-overflow,bounds", "-fsanitize-undefined-trap-on-error")
    library = ("-shared", "-fPIC", "-Wl,-Bsymbolic,--no-undefined", "-o", folder / "c.so")
    host_compiler(*STRICT, *flags, *checks, *library, *sources, "-ldl")
    return folder / "c.so"


def build_c_without_exceptions(folder):
    return build_c(folder, "-fno-exceptions", "-fno-rtti", "-O2")


def build_rust(folder):
    header, lines = Header(folder), [(HERE / "as_c.rs").read_text()]
    arms = "".join(f"{pair} => {title}, " for title, pair in header.dtypes.items())
    lines.append(
        f"fn dtype(a: u8, b: u8) -> ops::DType {{ match (a, b) {{ {arms} _ => panic!() }} }}"
    )
    forms = {
        "CuspecTensor*": ("Option<&Tensor>", "Given::of(&view({}))"),
        "CuspecList": ("List", "from_raw_parts({0}.0, {0}.1 as usize)"),
        "double": ("f64", "{}"),
        "int64_t": ("i64", "{}"),
        "bool": ("bool", "{}"),
    }
    for op, parameters in header.functions.items():
        taken = ", ".join(f"r#{name}: {forms[kind][0]}" for kind, name in parameters)
        passed = ", ".join(forms[kind][1].format(f"r#{name}") for kind, name in parameters)
        lines.append(
            f'#[no_mangle] pub unsafe extern "C" fn cuspec_{op}(context: &Context, {taken}) '
            f"-> Status {{ finish(context, ops::r#{op}({passed})) }}"
        )
    (folder / "cuspec/as_c.rs").write_text("\n".join(lines))
    source, library = folder / "cuspec/as_c.rs", folder / "rust.so"
    shell("rustc", "--edition=2021", "--crate-type=cdylib", source, "-o", library)
    return library


class CompiledHost:
    def __init__(self, folder, build, device):
        self.header, self.library = Header(folder), ctypes.CDLL(str(build(folder)))
        self.kernels = {x.name: x for x in Folder(folder).manifest.kernels}
        self.device, self.launches = device, []
        self._on_launch = OnLaunch(self._launch)
        c_void_p.in_dll(self.library, "on_launch").value = ctypes.cast(
            self._on_launch, c_void_p
        ).value

    def _launch(self, name, blocks, threads, cluster, pointers):
        kernel = self.kernels[name.decode()]
        arguments = [ctypes.string_at(pointers[i], x.size) for i, x in enumerate(kernel.parameters)]
        values = [np.frombuffer(data, np.uint8) for data in arguments]
        self.device.launch(kernel, (blocks, 1, 1), (threads, 1, 1), values)
        self.launches.append((kernel, blocks, threads, cluster, arguments))
        return 0

    def tensor(self, array):
        numbers = c_int64 * array.ndim
        dtype = (*self.header.dtypes[camel_case(dtypes.parse(array.dtype).name)], 1, 0)
        strides = numbers(*(step // array.itemsize for step in array.strides))
        return Tensor(array.ctypes.data, (0, 0), array.ndim, dtype, numbers(*array.shape), strides)

    def _argument(self, kind, value):
        if kind == "CuspecList":
            return List((c_int64 * len(value))(*value), len(value))
        if kind == "CuspecTensor*":
            value = self.tensor(value) if isinstance(value, np.ndarray) else value
            return value and ctypes.pointer(value)
        return {"double": ctypes.c_double, "int64_t": c_int64, "bool": ctypes.c_bool}[kind](value)

    def _call(self, op, context, named):
        parameters = self.header.functions[op]
        assert named.keys() <= {name for _, name in parameters}
        function = self.library[f"cuspec_{op}"]
        function.restype, self.launches = Status, []
        arguments = [self._argument(kind, named.get(name)) for kind, name in parameters]
        return function(ctypes.pointer(context), *arguments)

    def query(self, op, /, **named):
        """The call's code, and the bytes of workspace that it needs."""
        needed = c_size_t(0)
        status = self._call(op, Context(needed=ctypes.pointer(needed)), named)
        assert not self.launches
        return status.code, needed.value

    def __call__(self, op, /, workspace_bytes=None, workspace_at=None, **named):
        size = self.query(op, **named)[1] if workspace_bytes is None else workspace_bytes
        workspace = self.device.upload(np.full(size, 0xA5, np.uint8), fenced=True)
        address = workspace_at or workspace.address
        return self._call(op, Context(workspace=address, bytes=size), named)


class GpuHost(CompiledHost):
    """Calls a library that nvcc has built, on PyTorch's tensors, with no workspace."""

    def __init__(self, folder, library):
        self.header, self.library = Header(folder), ctypes.CDLL(str(library))

    def tensor(self, array):
        numbers, name = c_int64 * array.ndim, str(array.dtype).removeprefix("torch.")
        dtype = (*self.header.dtypes[camel_case(dtypes.parse(np.dtype(name)).name)], 1, 0)
        return Tensor(
            array.data_ptr(),
            (2, 0),
            array.ndim,
            dtype,
            numbers(*array.shape),
            numbers(*array.stride()),
        )

    def __call__(self, op, /, **named):
        given = {name: self.tensor(x) if hasattr(x, "data_ptr") else x for name, x in named.items()}
        return self._call(op, Context(), given)
