"""Chooses the CPU builds that between them run every branch that some kernels of a file have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from codegen.errors import CompileError
from codegen.kernel.record import Kernel
from codegen.runtime import guards
from codegen.runtime.cpu import CpuDevice
from codegen.runtime.guards import Disguise, Guard
from codegen.runtime.ptx import NO_STAND_IN
from codegen.toolchain.capabilities import KNOWN_SM, Arch

# Where several would do, the earlier is chosen. The first takes most of the native branches.
_USUAL = [Arch(90, "a"), Arch(53), Arch(120, "a"), Arch(75), Arch(80), Arch(89)]
_ARCHS = [*_USUAL, *map(Arch, KNOWN_SM), *(Arch(x, "a") for x in KNOWN_SM if x >= 90)]
_DISGUISES = [Disguise(arch, x) for x in (False, True) for arch in dict.fromkeys(_ARCHS)]
_LACKING = re.compile(rb"[ -~]+:\d+: " + NO_STAND_IN.encode() + rb"[^\0]+")


@dataclass
class Cover:
    builds: list[CpuDevice] = field(default_factory=list)
    errors: dict[Disguise, CompileError] = field(default_factory=dict)  # of those that failed
    not_run: list[str] = field(default_factory=list)  # each is a `file:line`, and why


def _lacking(library: bytes) -> list[str]:
    if NO_STAND_IN.encode() not in library:
        return []
    return [x.decode(errors="replace") for x in _LACKING.findall(library)]


class _Search:
    """Each build's marks tell which guards the kernels use, and so which build must come next."""

    def __init__(self, device: CpuDevice, kernels: Sequence[Kernel], is_thorough: bool) -> None:
        self._device, self._kernels, self._is_thorough = device, kernels, is_thorough
        self._builds: dict[Disguise, CpuDevice] = {}
        self._marks: dict[Disguise, set[str]] = {}  # of those builds
        self._cover = Cover()
        self._whole: set[Disguise] = set()  # those tried with every kernel

        source, compiler = device.sources.of(kernels[0].file), device.compiler
        settings = [x.macros(compiler.toolkit) for x in _DISGUISES]
        on_host, *outcomes = guards.outcomes(source, ["", *settings], compiler.preprocess)
        self._outcomes = dict(zip(_DISGUISES, outcomes, strict=True))
        self._possible = on_host.taken.union(*(x.taken for x in outcomes))
        self._guards = guards.guards_of(source)
        # If all are refused, the first is built for the compiler's message.
        allowed = [x for x in _DISGUISES if not self._outcomes[x].refusals] or _DISGUISES[:1]
        self._taken = {x: self._outcomes[x].taken for x in allowed}

    def _add(self, disguise: Disguise, kernels: Sequence[Kernel]) -> None:
        is_full = self._is_thorough or not self._builds
        kernels = self._kernels if is_full else kernels
        new = self._taken[disguise].difference(*(self._taken[x] for x in self._builds))
        can_race = is_full or any(x.synchronizing & new for x in self._used_guards())
        build = self._device.disguised(disguise, kernels, can_race)
        self._whole |= {disguise} if len(kernels) == len(self._kernels) else set()
        try:
            library = build.library_of(kernels[0]).read_bytes()
        except CompileError as error:
            self._cover.errors[disguise] = error
            self._whole.add(disguise)
            return
        self._builds[disguise], self._marks[disguise] = build, guards.marks_in(library)
        self._cover.not_run += _lacking(library)

    def _is_tried(self, disguise: Disguise) -> bool:
        return disguise in self._builds or disguise in self._cover.errors

    def _users(self, guard: Guard) -> list[Disguise]:
        return [x for x, marks in self._marks.items() if guard.mark in marks]

    def _used_guards(self) -> list[Guard]:
        """Those that left a mark, and those that a build met without showing them to be unused."""
        shown = {branch for x in self._builds for branch in self._taken[x]}
        doubted = {x for x in self._guards if shown & {*x.branches} and not shown & x.marked}
        return [x for x in self._guards if x in doubted or self._users(x) or not self._builds]

    def _nearest(self, guard: Guard, takers: list[Disguise]) -> Disguise:
        """The one that differs least from a build that uses the guard."""
        model = self._taken[[*self._users(guard), *self._builds, *self._taken][0]]
        nearest = min(takers, key=lambda x: len(self._taken[x] ^ model))
        return next((x for x in takers if x.arch == nearest.arch and self._is_tried(x)), nearest)

    def _next(self) -> tuple[Disguise, Sequence[Kernel]] | None:
        """A build, and the kernels to run in it."""
        taken, used = self._taken, self._used_guards()
        dormant = {branch for x in self._guards if x not in used for branch in x.branches}
        untaken: list[list[Disguise]] = []  # for each such branch, the builds that take it
        missed = []
        is_layered = self._is_thorough or any(x.tile for x in self._kernels)
        for guard, branch in ((x, branch) for x in used for branch in x.branches):
            if not (takers := [x for x in taken if branch in taken[x]]):
                continue
            users, nearest = self._users(guard), self._nearest(guard, takers)
            runners = set(takers).intersection(users if branch in guard.marked else self._builds)
            if is_layered and users and not guard.is_in_function:
                # What replaces guarded functions may use other guards, as mma.sync does in place
                # of wgmma. A much older build would pass those by.
                takers = [x for x in takers if not (taken[nearest] - taken[x]) & dormant]
            if not any(map(self._is_tried, takers)):
                if is_layered or not users or users[0] == next(iter(self._builds)):
                    untaken.append(takers)
                else:
                    missed.append(nearest)  # a guard within a branch that a further build took
            elif not runners and branch in guard.written and nearest not in self._whole:
                missed.append(nearest)  # so far it was taken only in code that nothing calls
        # A strided form has the guards of its contiguous kernel. Any of its own will be missed.
        forms = {f"{x.name}_strided" for x in self._kernels}
        kernels = [x for x in self._kernels if x.name not in forms]
        if untaken:
            narrowest = min(untaken, key=len)
            return max(narrowest, key=lambda x: sum(x in y for y in untaken)), kernels
        if not missed:
            return None
        # A missed branch needs only some kernel that has it, and only elementwise ones are cheap.
        some = kernels if kernels[0].is_elementwise else kernels[:1]
        return missed[0], self._kernels if self._is_tried(missed[0]) else some

    def _is_needless(self, disguise: Disguise) -> bool:
        """Whether other builds run all its branches, and a further, older one its functions."""
        used, others = self._used_guards(), [x for x in self._builds if x != disguise]

        def branches(build: Disguise) -> set[str]:
            idle = (x.marked for x in used if x.mark not in self._marks[build])
            return {y for x in used for y in x.branches if y in self._taken[build]}.difference(
                *idle
            )

        functions = self._marks[disguise] - {x.mark for x in used if x.is_in_function}
        older = (x for x in others[1:] if x.arch < disguise.arch and self._holds_all(x, disguise))
        is_repeated = not branches(disguise).difference(*map(branches, others))
        return is_repeated and any(functions <= self._marks[x] for x in older)

    def _holds_all(self, build: Disguise, other: Disguise) -> bool:
        return len(self._builds[build].kernels) >= len(self._builds[other].kernels)

    def _out_of_reach(self, guard: Guard) -> list[str]:
        refused = {x.arch.sm for x, found in self._outcomes.items() if guard.mark in found.refusals}
        if guard.refusal:
            names = ", ".join(f"sm_{x}" for x in sorted(refused))
            return [f"{guard.refusal}: it refuses to build for {names}"] if refused else []
        if not (guard.names_target and self._possible & set(guard.branches)):
            return []
        why = "no known architecture takes it with the headers of CUDA {}.{}"
        unreached = (x for x in guard.written if x not in self._possible)
        return [f"{x}: {why.format(*self._device.compiler.toolkit)}" for x in unreached]

    def run(self) -> Cover:
        step: tuple[Disguise, Sequence[Kernel]] | None = next(iter(self._taken)), self._kernels
        while step:
            self._add(*step)
            step = self._next()
        not_run = {x for guard in self._used_guards() for x in self._out_of_reach(guard)}
        for disguise in list(self._builds)[1:]:
            if self._is_needless(disguise):
                del self._builds[disguise], self._marks[disguise]
        builds = list(self._builds.values())
        return Cover(builds, self._cover.errors, sorted({*self._cover.not_run, *not_run}))


def cover_of(device: CpuDevice, kernels: Sequence[Kernel], is_thorough: bool = False) -> Cover:
    """For kernels of one file. If the device has a disguise, that is the only build.

    Unless it is thorough, a further build is watched for races only if it synchronizes differently.
    """
    if not device.disguise:
        return _Search(device, kernels, is_thorough).run()
    build = device.disguised(device.disguise, kernels, is_watched=True)
    return Cover([build], {}, sorted(set(_lacking(build.library_of(kernels[0]).read_bytes()))))
