"""The steps that the audits of kernels and of Python functions share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from codegen.auditing.elementwise import ElementwiseSampler
from codegen.auditing.report import AuditReport, add_results, count_results, judge, share_near
from codegen.auditing.rows import RowSampler
from codegen.auditing.samples import Sample, Signature
from codegen.compiler.instance import Instance
from codegen.compiler.promises import Promise
from codegen.errors import InputError, LaunchError
from codegen.formats import dtypes
from codegen.formats.dtypes import Array, DType
from codegen.language.declaration import Loop
from codegen.tree.config import load_config, split_names
from codegen.tree.selection import select_instances
from codegen.verify import inputs
from codegen.verify.verdict import Verdict

# Code that is called correctly gets at least this share of the ordinary results roughly right.
_USUAL_SHARE = 0.97

Run = Callable[[Sample], list[Array]]  # gives each output, and then each table that it stores to
Sampler = ElementwiseSampler | RowSampler


@dataclass(frozen=True)
class Standard:
    """What the audited code is held to."""

    instance: Instance
    ulps: int | None  # None: the spec's own promise
    widths: Sequence[int] = ()

    def __post_init__(self) -> None:
        if self.ulps is not None and (type(self.ulps) is not int or self.ulps < 0):
            raise InputError(f"ulps must be an integer from 0, not {self.ulps!r}")
        if self.widths and "columns" not in self.signature.sizes:
            raise InputError(
                f"columns applies to row specs, and {self.instance.spec.op} is not one"
            )
        if not all(type(x) is int and 0 < x <= 1 << 20 for x in self.widths):
            raise InputError(f"columns must be integers from 1 to {1 << 20}")

    @property
    def signature(self) -> Signature:
        return Signature(self.instance)

    def sampler(self, taken: Mapping[str, DType]) -> Sampler:
        """`taken` has the operands that the audited code takes, with the dtypes it takes."""
        if self.instance.spec.loop is Loop.ELEMENTS:
            return ElementwiseSampler(self.instance, taken)
        instance = self.instance
        if instance.columns and self.widths:
            if len(self.widths) > 1:
                raise InputError(f"{instance.spec.op} has fixed widths, so name one at a time")
            instance = replace(instance, columns=self.widths[0])
        return RowSampler(instance, taken, self.widths)

    def new_report(self, name: str, ran_on: str, taken: Mapping[str, DType]) -> AuditReport:
        promise = self.instance.promise if self.ulps is None else Promise(self.ulps)
        report = AuditReport(name, ran_on=ran_on, promise=str(promise))
        if self.ulps is not None and self.instance.spec.bound:
            report.promise = f"{promise}, beyond what the spec allows its sums"
        if absent := [f"{x} = {y:g}" for x, y in self.signature.defaults.items() if x not in taken]:
            report.notes.append(f"It is held to the spec's {', '.join(absent)}.")
        return report


def find_instance(
    op: str, dtype: object, specs: Sequence[str] | None, config_file: Path | None = None
) -> Instance:
    """For a cast, `dtype` names both dtypes, as in "f32,f16"."""
    wanted = [dtypes.parse(x) for x in (split_names(dtype) if isinstance(dtype, str) else [dtype])]
    config = load_config(config_file, specs=specs, ops=[op], dtypes=[x.name for x in wanted])
    # A spec's own `columns` is part of its formula, while the config's only chooses kernels.
    found = [instance for _, instance in select_instances(replace(config, columns={}))]
    for instance in found:
        if not isinstance(instance, Instance) and instance.spec.formula:
            instance = Instance(instance.spec.formula, instance.dtype)
        if not isinstance(instance, Instance) or instance.spec.loop is Loop.REDUCTION:
            raise InputError(f"an audit takes an elementwise or a row spec, and {op} is neither")
        if [x for x in (instance.dtype, instance.target) if x] == wanted:
            return instance
    raise InputError(f"{op} takes one dtype, and a cast two, as in f32,f16")


def is_roughly_right(sample: Sample, results: Sequence[Array]) -> bool:
    pairs = zip(sample.expected, sample.each_expected(results), strict=True)
    return all(share_near(right, result) >= _USUAL_SHARE for right, result in pairs)


def _verdicts(standard: Standard, sample: Sample, results: Sequence[Array]) -> list[Verdict]:
    expected = sample.expect(results) if len(results) > 1 else sample.expected
    return [
        judge(x, y, standard.ulps)
        for x, y in zip(expected, sample.each_expected(results), strict=True)
    ]


def _places(standard: Standard, sample: Sample) -> list[str]:
    """Names the array of each verdict, if there are several."""
    names = [*standard.signature.outputs, *standard.signature.updated]
    return [f" in {x}" * (len(names) > 1) for x in sample.each_expected(names)]


def far_off(standard: Standard, sample: Sample, results: Sequence[Array]) -> str:
    """One sentence, for ordinary results that are not even roughly right."""
    draft = AuditReport("")
    for place, verdict in zip(
        _places(standard, sample), _verdicts(standard, sample, results), strict=True
    ):
        add_results(draft, sample, verdict, place)
    kind, found = max(draft.findings.items(), key=lambda item: item[1].count)
    return f"Even with {sample.label}: {found.count:,} {kind}. {found.example}"


def try_samples(
    standard: Standard,
    sampler: Sampler,
    run: Run,
    report: AuditReport,
    is_usable: Callable[[], bool] = lambda: True,
) -> None:
    faults = list[str]()

    def attempt(sample: Sample) -> None:
        try:
            results = run(sample) if is_usable() else []
        except LaunchError as error:
            faults.append(f"With {sample.label}: {error}.")
            return
        if not results:
            return
        report.launches += 1
        for place, verdict in zip(
            _places(standard, sample), _verdicts(standard, sample, results), strict=True
        ):
            count_results(report, verdict)
            add_results(report, sample, verdict, place)

    ordinary = sampler.ordinary()
    is_right = ~_verdicts(standard, ordinary, run(ordinary))[0].wrong
    if standard.instance.spec.loop is Loop.ROWS:
        attempt(ordinary)
    for sample in sampler.values():
        attempt(sample)
    if standard.instance.spec.loop is Loop.ELEMENTS and standard.instance.spec.inputs:
        report.exhaustive = inputs.is_exhaustive(standard.instance) and not faults
    counted = report.inputs
    for sample in sampler.tails(is_right):
        attempt(sample)
    if report.exhaustive:
        report.inputs = max(counted, report.wrong)  # the tails only repeat values
    if faults:
        more = f" {len(faults) - 1} more calls ended so." if len(faults) > 1 else ""
        report.problems.append(faults[0] + more)
    if not is_usable():
        report.notes.append("The fault took the GPU with it, so the later calls were not made.")
    report.conclude()
