"""Which kernels a config asks for."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from codegen import families
from codegen.compiler.kinds import AnyInstance, instances
from codegen.errors import InputError, unknown
from codegen.formats import dtypes as formats
from codegen.kernel.definition import Definition
from codegen.kernel.record import Kernel
from codegen.language.declaration import Declaration, Loop, Spec
from codegen.language.loading import (
    SpecFile,
    builtin_files,
    load_file,
    require_distinct,
    spec_paths,
)
from codegen.language.tensor import TensorOp
from codegen.tree.config import Config
from codegen.tree.folder import matches

Chosen = tuple[SpecFile, AnyInstance, Definition]


def _is_hidden(spec: Declaration, own: set[str]) -> bool:
    """A user's op hides a built-in op of its name, if releases may add ops of that kind."""
    if spec.forward:
        return bool({spec.name, spec.forward.name} & own)
    return spec.name in own and (not isinstance(spec, Spec) or spec.loop is Loop.ROWS)


def _listed_files(config: Config) -> Iterator[SpecFile]:
    return map(load_file, dict.fromkeys(x.resolve() for y in config.specs for x in spec_paths(y)))


def _declared(config: Config) -> list[tuple[SpecFile, Declaration]]:
    """An op that the listed files lack may be a built-in one."""
    declared = [(file, spec) for file in _listed_files(config) for spec in file.specs]
    own = {spec.name for file, spec in declared if not file.is_builtin}
    declared = [(f, x) for f, x in declared if not (f.is_builtin and _is_hidden(x, own))]
    require_distinct(spec for _, spec in declared)
    if not config.ops and not config.kernels:
        return declared
    listed = {spec.op for _, spec in declared}
    others = ((f, x) for f in builtin_files() for x in f.specs if x.op not in listed)
    declared += [(f, x) for f, x in others if not _is_hidden(x, own)]
    if not config.ops:
        return declared
    known = {spec.op for _, spec in declared}
    for op in config.ops:
        if op not in known:
            raise unknown("op", op, known, config.locations.get("ops"))
    # gradient=True brings the backward along. A built-in one must be asked for.
    return [
        (f, x)
        for f, x in declared
        if x.op in config.ops or (x.forward and not f.is_builtin and x.forward.op in config.ops)
    ]


def select_specs(config: Config) -> list[tuple[SpecFile, Declaration]]:
    """The chosen specs with their files. `columns` of an op holds for its backward too."""
    declared, location = _declared(config), config.locations.get("columns")
    # --ops may narrow a config, whose other entries then stay idle.
    known = (
        {x.op: x for _, x in _declared(replace(config, ops=None, kernels=("*",)))}
        if config.columns
        else {}
    )
    for op in config.columns:
        if op not in known:
            raise unknown("op in columns", op, known, location)
        if not getattr(known[op], "sees_rows", False):
            raise InputError(f"columns: {op} is no row spec, so it has no width", location)

    def with_columns(spec: Declaration) -> Declaration:
        widths = config.columns.get(spec.op) or config.columns.get((spec.forward or spec).op)
        return replace(spec, columns=widths) if widths and isinstance(spec, Spec) else spec

    return [(file, with_columns(spec)) for file, spec in declared]


def select_instances(config: Config) -> list[tuple[SpecFile, AnyInstance]]:
    """By `ops` and `dtypes`."""
    specs = select_specs(config)
    dtypes = config.dtypes or formats.ALL
    chosen = [
        (file, instance)
        for file, spec in specs
        for instance in instances(spec, dtypes, config.overflow)
    ]
    served = {instance.spec.op for _, instance in chosen}
    for _, spec in specs:
        if spec.op not in served and (spec.op in (config.ops or ()) or not chosen):
            second = formats.names(spec.targets) if isinstance(spec, TensorOp) else ""
            raise InputError(
                f"{spec.op} does not support {', '.join(dtype.name for dtype in dtypes)}; "
                f"it has {formats.names(spec.dtypes)}" + (second and f", with one of {second}"),
                config.locations.get("dtypes"),
            )
    if not chosen:
        raise InputError(
            "the selection is empty: the spec files declare no op; is @elementwise missing?",
            config.locations.get("specs"),
        )
    return chosen


def _patterns_for(op: str, patterns: Iterable[str], is_listed: bool) -> list[str]:
    """Those that may choose kernels of the op. Only a name reaches beyond `specs`, not a `*`."""
    starts = {x: re.split(r"[*?[]", x)[0] for x in patterns if not x.startswith("!")} or {"*": ""}
    return [
        pattern
        for pattern, start in starts.items()
        if (start or is_listed) and (start.startswith(f"{op}_") or f"{op}_".startswith(start))
    ]


def _kept(forms: Sequence[Chosen], names: Collection[str], config: Config) -> list[Chosen]:
    """Of the forms that share a formula. The first carries it, and hands it on if it is dropped."""
    kept = [x for x in forms if x[2].name in names]
    helpers = families.lookup("plans", forms[0][2].kernel).helpers
    (file, instance, heir), first = kept[0], forms[0][2]
    if heir.kernel.pattern in helpers:
        helper, leader = (x.name.removeprefix(config.prefix) for x in (heir, first))
        raise InputError(
            f"kernels: {helper} only runs with {leader}; add that too",
            config.locations.get("kernels"),
        )
    heir = replace(heir, formula=heir.formula or first.formula)
    return [(file, instance, heir), *kept[1:]]


def select_kernels(config: Config) -> list[Chosen]:
    if not config.kernels:
        return _defined(select_instances(config), config)
    specs = select_specs(config)
    listed = {x.op for file in _listed_files(config) for x in file.specs} | {*(config.ops or ())}
    patterns = {x.op: _patterns_for(x.op, config.kernels, x.op in listed) for _, x in specs}
    dtypes = config.dtypes or formats.ALL
    candidates = [
        (file, instance)
        for file, spec in specs
        for instance in (instances(spec, dtypes, config.overflow) if patterns[spec.op] else ())
    ]
    unwanted = [x for x in config.kernels if x.startswith("!")]
    groups: dict[object, list[Chosen]] = {}
    known, wanted = list[str](), set()
    for chosen in _defined(candidates, config):
        kernel = chosen[2].kernel
        groups.setdefault((kernel.spec, kernel.dtype, kernel.target, kernel.columns), []).append(
            chosen
        )
        name, stem = kernel.name.removeprefix(config.prefix), f"{kernel.op}_{kernel.dtype.name}"
        spellings = {name, name.replace(f"{stem}_{kernel.columns}", stem, 1)}  # for every width
        known += spellings
        is_chosen = any(matches(x, patterns[kernel.op]) for x in spellings)
        if is_chosen and all(matches(x, unwanted) for x in spellings):
            wanted.add(kernel.name)
    for pattern in (x.removeprefix("!") for x in config.kernels):
        if not any(fnmatchcase(name, pattern) for name in known):
            usual = (f"{x.op}_{y.name}" for _, x in specs for y in x.dtypes if y in dtypes)
            error = unknown("kernel", pattern, {*known, *usual}, config.locations.get("kernels"))
            narrowing = [x for x in ("ops", "dtypes") if getattr(config, x)]
            remark = f" (`{'` and `'.join(narrowing)}` may leave it out)" * bool(narrowing)
            raise InputError(error.message + remark, error.location)
    if not wanted:
        raise InputError("kernels: every kernel is left out", config.locations.get("kernels"))
    forms = (x for x in groups.values() if any(y.name in wanted for _, _, y in x))
    return [x for group in forms for x in _kept(group, wanted, config)]


def _defined(chosen: Iterable[tuple[SpecFile, AnyInstance]], config: Config) -> list[Chosen]:
    found: list[Chosen] = []
    for file, plain in chosen:
        is_invariant = config.batch_invariant and families.can_be_invariant(plain)
        instance = (
            replace(plain, batch_invariant=is_invariant, dependent_launch=config.dependent_launch)
            if is_invariant or config.dependent_launch
            else plain
        )
        found += ((file, instance, x) for x in families.define(instance, file.stem, config.prefix))
    return found


def notes_on_left_out(config: Config, kernels: Iterable[Kernel]) -> tuple[str, ...]:
    """For each of the user's spec files, its ops that have no kernel."""
    served, notes = {x.op for x in kernels}, []
    keys = " and ".join(f"`{x}`" for x in ("ops", "dtypes", "kernels") if getattr(config, x))
    for file in _listed_files(config):
        if not file.is_builtin and (specs := [x for x in file.specs if x.op not in served]):
            names = ", ".join(x.op for x in specs)
            notes.append(f"{specs[0].location}: left out by the config's {keys}: {names}")
    return tuple(notes)
