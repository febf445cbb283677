"""What the emitter needs of a kernel beyond its record."""

from dataclasses import dataclass

from codegen.compiler.instance import Instance
from codegen.compiler.kinds import AnyInstance
from codegen.compiler.row_schedule import RowSchedule
from codegen.formats.dtypes import DType
from codegen.kernel.record import Kernel, Role


@dataclass(frozen=True)
class Definition:
    """An entry point that hands its parameters, and perhaps a formula, to a loop."""

    kernel: Kernel
    summary: str
    names: tuple[str, ...]  # of its parameters, as C++ spells them
    loop: str
    arguments: tuple[str, ...]
    own_headers: frozenset[str]
    # The name of a struct to write ahead of it, and the instance whose formula that holds.
    formula: tuple[str, Instance | RowSchedule] | None = None
    attributes: str = ""
    form: str = ""  # how it differs from the op's plain kernel, as words that follow "it"
    usage: str = ""  # what a caller of its launcher must know beyond its parameters
    instance: AnyInstance | None = None
    waits_in_loop: bool = False  # in a dependent launch, or else ahead of it
    converts: bool = True  # or only moves its elements, or computes on them as __half2

    @property
    def name(self) -> str:
        return self.kernel.name

    @property
    def parameters(self) -> list[str]:
        pairs = zip(self.kernel.parameters, self.names, strict=True)
        return [f"{parameter.type()} {name}" for parameter, name in pairs]

    @property
    def headers(self) -> set[str]:
        used = (*self.kernel.dtypes(*Role), self.kernel.dtype, self.kernel.target)
        declaring = (x.header for x in used if x and x.header)
        converting = (y for x in self._converted() if self.converts for y in x.conversion_headers)
        waiting = ["dependent_launch.cuh"] * self.kernel.launch.is_dependent
        return {*self.own_headers, *waiting, *declaring, *converting}

    def _converted(self) -> set[DType]:
        """A float that is only stored needs no more than its own header."""
        kernel = self.kernel
        if not isinstance(self.instance, Instance):
            floats = (x for x in kernel.dtypes(*Role) if x.is_float)
            return {x for x in (*floats, kernel.dtype, kernel.target) if x}
        values = (*kernel.dtypes(*Role), *(x.dtype for x in self.instance.graph.nodes))
        return {*self.instance.input_dtypes, *(x for x in values if not x.is_float)}
