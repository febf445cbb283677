"""What each architecture and toolkit can do. Every `#if` in the output is rendered from here."""

import re
from dataclasses import dataclass

from codegen.errors import InputError

Version = tuple[int, int]

OLDEST_TOOLKIT: Version = (11, 8)
NEWEST_TOOLKIT: Version = (13, 5)

# Each architecture, with the first pinned toolkit that builds for it and the first that does not.
_LIFETIMES: dict[int, tuple[Version, Version | None]] = {
    **dict.fromkeys((53, 60, 61, 62, 70, 72), (OLDEST_TOOLKIT, (13, 0))),
    **dict.fromkeys((75, 80, 86, 87, 89, 90), (OLDEST_TOOLKIT, None)),
    **dict.fromkeys((100, 120), ((12, 8), None)),
    101: ((12, 8), (13, 0)),
    **dict.fromkeys((103, 121), ((12, 9), None)),
    **dict.fromkeys((88, 110), ((13, 0), None)),
    107: ((13, 5), None),
}
KNOWN_SM = tuple(sorted(_LIFETIMES))


def _number(toolkit: Version) -> int:
    return toolkit[0] * 100 + toolkit[1]


@dataclass(frozen=True, order=True)
class Arch:
    sm: int
    suffix: str = ""  # "a" or "f": code for this architecture, or its family, alone

    def __str__(self) -> str:
        return f"sm_{self.sm}{self.suffix}"

    @property
    def registers_per_block(self) -> int:
        return 32768 if self.sm in (53, 62) else 65536

    @property
    def static_shared_limit(self) -> int:
        return 1024 * (227 if (self.sm, self.suffix) == (90, "a") else 48)

    def is_known_to(self, toolkit: Version) -> bool:
        """A card that is newer than this table may be known to a toolkit that is too."""
        if self.sm not in _LIFETIMES:
            return self.sm > 90 and toolkit > NEWEST_TOOLKIT
        first, dropped = _LIFETIMES[self.sm]
        has_suffix = toolkit >= {"": first, "a": (12, 0), "f": (12, 9)}[self.suffix]
        return first <= toolkit and (dropped is None or toolkit < dropped) and has_suffix

    def is_newer_than(self, toolkit: Version) -> bool:
        return toolkit < _LIFETIMES[self.sm][0]

    @staticmethod
    def parse(text: str) -> "Arch":
        match = re.fullmatch(r"(?:sm_?|compute_)?(\d+)\.?(\d)([af]?)", text.strip().lower())
        if not match or int(match[1] + match[2]) not in KNOWN_SM:
            known = ", ".join(f"sm_{sm}" for sm in KNOWN_SM)
            raise InputError(f"unknown architecture '{text}'; choose from {known}")
        return Arch(int(match[1] + match[2]), match[3])


@dataclass(frozen=True)
class Since:
    """One way to have a feature: this architecture or later, with this toolkit or later."""

    sm: int
    toolkit: Version = OLDEST_TOOLKIT
    arch_specific: bool = False
    is_alone: bool = False  # later architectures dropped it

    def holds(self, arch: Arch, toolkit: Version) -> bool:
        specific_enough = bool(arch.suffix) or not self.arch_specific
        has_it = arch.sm == self.sm if self.is_alone else arch.sm >= self.sm
        return has_it and toolkit >= self.toolkit and specific_enough

    @property
    def toolkit_number(self) -> int:
        return _number(self.toolkit)

    def __str__(self) -> str:
        text = f"sm_{self.sm}{'a' if self.arch_specific else ''}"
        if self.is_alone:
            text += " alone"
        if self.toolkit > OLDEST_TOOLKIT:
            text += f" with CUDA {self.toolkit[0]}.{self.toolkit[1]}"
        return text


@dataclass(frozen=True)
class Feature:
    name: str
    description: str
    since: tuple[Since, ...]
    # PTX that assembles exactly where the feature exists; the tests hold `since` to it.
    # Registers: b (8 bits), h (16), r (32), f (f32), d (f64) and p (an address).
    probe: str

    def is_native(self, arch: Arch, toolkit: Version) -> bool:
        return any(since.holds(arch, toolkit) for since in self.since)

    @property
    def requirement(self) -> str:
        return ", or ".join(map(str, self.since))


_BLACKWELL_SPECIFIC = (Since(100, (12, 8), arch_specific=True),)

FEATURES = {
    feature.name: feature
    for feature in (
        Feature(
            "half_arithmetic",
            "arithmetic on half and half2; the oldest supported GPU",
            (Since(53),),
            "add.f16x2 r, r, r;",
        ),
        Feature(
            "atomic_add_f64", "atomic addition of f64", (Since(60),), "atom.add.f64 d, [p], d;"
        ),
        Feature(
            "atomic_add_f16",
            "atomic addition of f16",
            (Since(70),),
            "atom.add.noftz.f16 h, [p], h;",
        ),
        Feature(
            "atomic_add_bf16",
            "atomic addition of bf16",
            (Since(90),),
            "atom.add.noftz.bf16 h, [p], h;",
        ),
        Feature(
            "nan_min_max",
            "minimum and maximum on half2, and those that pass NaN on",
            (Since(80),),
            "max.NaN.f32 f, f, f; max.NaN.f16x2 r, r, r; min.f16x2 r, r, r;",
        ),
        Feature(
            "warp_reduction",
            "the sum or the extremes of an integer over a warp",
            (Since(80),),
            "redux.sync.max.u32 r, r, r;",
        ),
        Feature("bf16_conversion", "rounding to bf16", (Since(80),), "cvt.rn.bf16x2.f32 r, f, f;"),
        Feature(
            "fp8_conversion",
            "conversion to and from e4m3 and e5m2",
            (Since(90), Since(89, (12, 1))),
            "cvt.rn.satfinite.e4m3x2.f32 h, f, f; cvt.rn.f16x2.e5m2x2 r, h;",
        ),
        Feature(
            "fp6_fp4_conversion",
            "conversion to and from e2m3, e3m2 and e2m1",
            _BLACKWELL_SPECIFIC,
            "cvt.rn.satfinite.e2m3x2.f32 h, f, f; cvt.rn.f16x2.e2m1x2 r, b;",
        ),
        Feature(
            "e8m0_conversion",
            "conversion to and from e8m0",
            _BLACKWELL_SPECIFIC,
            "cvt.rn.bf16x2.ue8m0x2 r, h;",
        ),
        Feature(
            "mma_f16",
            "tensor cores for f16, and for fp8 widened to it",
            (Since(75),),
            "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {f,f,f,f}, {r,r}, {r}, {f,f,f,f};",
        ),
        Feature(
            "mma_bf16",
            "tensor cores for bf16, and twice the depth for f16",
            (Since(80),),
            "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
            " {f,f,f,f}, {r,r,r,r}, {r,r}, {f,f,f,f};",
        ),
        Feature(
            "async_copy",
            "copies into shared memory that run in the background",
            (Since(80),),
            "cp.async.cg.shared.global [r], [p], 16; cp.async.wait_all;",
        ),
        Feature(
            "warpgroup_mma",
            "tensor cores that run in the background; large static shared memory",
            (Since(90, (13, 0), arch_specific=True, is_alone=True),),
            ".shared .b8 s[200000]; st.volatile.shared.u32 [s], r; wgmma.fence.sync.aligned;",
        ),
        Feature(
            "clusters",
            "blocks that can write to one another's shared memory",
            (Since(90, (12, 1)),),
            "mapa.u64 p, p, r; st.async.mbarrier::complete_tx::bytes.b32 [p], r, [p];",
        ),
        Feature(
            "dependent_launch",
            "kernels that start before the one ahead of them has ended",
            (Since(90, (11, 8)),),
            "griddepcontrol.wait; griddepcontrol.launch_dependents;",
        ),
    )
}


def own_arch(sm: int, toolkit: Version) -> Arch:
    """The target for one card: with the suffix `a` wherever that brings a feature."""
    plain, specific = Arch(sm), Arch(sm, "a")
    gains = (
        x.is_native(specific, toolkit) > x.is_native(plain, toolkit) for x in FEATURES.values()
    )
    return specific if any(gains) else plain


@dataclass(frozen=True)
class Defect:
    """A fault of NVIDIA's compiler from this architecture up, until a toolkit mends it."""

    sm: int
    mended: Version


DEFECTS = {"prefetch_crash": Defect(120, (13, 0))}

_TOOLKIT_NUMBER = "__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__"
# CUDA 12.8 has a macro for each such target; later toolkits have one for them all.
_ARCH_SPECIFIC = (
    "(defined(__CUDA_ARCH_FAMILY_SPECIFIC__) || defined(__CUDA_ARCH_FEAT_SM100_ALL) || \\\n"
    "     defined(__CUDA_ARCH_FEAT_SM101_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL))"
)


def _clause(since: Since) -> str:
    clause = f"__CUDA_ARCH__ >= {since.sm * 10}"
    if since.is_alone:
        clause = f"defined(__CUDA_ARCH_FEAT_SM{since.sm}_ALL)"
    if since.toolkit > OLDEST_TOOLKIT:
        clause += f" && {_TOOLKIT_NUMBER} >= {since.toolkit_number}"
    if since.arch_specific and not since.is_alone:
        clause += f" && \\\n    {_ARCH_SPECIFIC}"
    return clause


def guard(feature_name: str) -> str:
    """The `#if` line that holds where the feature is native, or in any `device_code`."""
    head = f"#if /* {feature_name} */ defined(__CUDA_ARCH__)"
    if feature_name == "device_code":
        return head
    clauses = [_clause(since) for since in FEATURES[feature_name].since]
    if len(clauses) == 1:
        separator = " \\\n    " if "&&" in clauses[0] else " "
        return f"{head} &&{separator}{clauses[0]}"
    either = " || \\\n    ".join(f"({clause})" if "&&" in clause else clause for clause in clauses)
    return f"{head} && ({either})"


def guard_against(defect_name: str) -> str:
    """The `#if` line that holds on every GPU target that is free of the defect."""
    defect = DEFECTS[defect_name]
    is_older = f"__CUDA_ARCH__ < {defect.sm * 10}"
    is_mended = f"{_TOOLKIT_NUMBER} >= {_number(defect.mended)}"
    return (
        f"#if /* no {defect_name} */ defined(__CUDA_ARCH__) && \\\n    ({is_older} || {is_mended})"
    )


def refusal(feature_name: str, dtype_name: str) -> str:
    """Directives that stop the build, naming dtype and architecture, where a feature is lacking."""
    feature = FEATURES[feature_name]

    def stop(where: str) -> str:
        return (
            f'static_assert(false, "{dtype_name} is not native on {where}, "\n'
            f'                     "and emulation is off. It needs {feature.requirement}.");'
        )

    lines = [guard(feature_name), f"// {dtype_name} is native here."]
    for sm in KNOWN_SM:
        if not feature.is_native(Arch(sm), OLDEST_TOOLKIT):
            lines += [
                f"#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ == {sm * 10}",
                stop(f"sm_{sm}"),
            ]
    return "\n".join([*lines, "#elif defined(__CUDA_ARCH__)", stop("this architecture"), "#endif"])
