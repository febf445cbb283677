"""Rewrites each `asm` statement as C++ that calls the stand-ins of `cpu_support/ptx.h`."""

import re
from dataclasses import dataclass

from codegen.runtime.cpp_text import code_of, place_of, without_comments

NO_STAND_IN = "the cpu back end has no stand-in for"


@dataclass(frozen=True)
class StandIn:
    """The opcode's named groups fill the other two; one whose name starts `is_` gives a bool."""

    opcode: str
    # A pattern of kinds: r is a register, i a number, a an address, and v4 a vector of four.
    operands: str
    code: str


_SPACE = r"(\.volatile)?(\.global)?"
_WORD = r"\.[bsuf](?P<bits>32|64)"
_LOAD = rf"ld{_SPACE}(\.c[ags])?(\.nc)?(\.L1::(no_allocate|evict_\w+))?(\.L2::(64|128|256)B)?"
_STORE = rf"st{_SPACE}(\.c[gs])?"
_FTZ = r"(?P<is_flushed>\.ftz)?"
_HALF = r"(?P<type>b?f16)\.(?P=type)"
_MMA = "ptx::mma<ptx::{type}, __CUDA_ARCH__>({0}, {1}, {2}, {3})"
_COPY = r"cp\.async\.c(a|(?P<is_16_only>g))\.shared\.global"

STAND_INS = (
    StandIn(r"mov\.[bsuf](16|32|64)", "r [ri]", "{0} = {1}"),
    StandIn(
        rf"(?P<function>ex2|lg2|rcp|rsqrt|sqrt|sin|cos)\.approx{_FTZ}\.f32",
        "r [ri]",
        "{0} = ptx::approximate(ptx::{function}, {1}, {is_flushed})",
    ),
    StandIn(r"tanh\.approx\.f32", "r [ri]", "{0} = ptx::approximate(ptx::tanh, {1}, false)"),
    StandIn(
        r"(min|(?P<is_max>max))(?P<is_nan_kept>\.NaN)?\.f32",
        "r [ri] [ri]",
        "{0} = ptx::extreme({is_max}, {is_nan_kept}, {1}, {2})",
    ),
    StandIn(
        r"cvt\.(?P<rounding>r[zmnp]i)\.(?P<type>[su]32)\.f32",
        "r [ri]",
        "{0} = ptx::to_integer<ptx::{type}>(ptx::{rounding}, {1})",
    ),
    StandIn(
        r"set\.(?P<test>eq|ne|[lg][te])(?P<is_unordered>u)?\.u32\.f16x2",
        "r r r",
        "{0} = ptx::compare_halves(ptx::{test}, {is_unordered}, {1}, {2})",
    ),
    StandIn(
        r"setp\.(?P<test>eq|ne|[lg][te])\.(?P<type>[su]32)",
        "r [ri] [ri]",
        "{0} = ptx::holds<ptx::{type}>(ptx::{test}, {1}, {2})",
    ),
    StandIn(_LOAD + _WORD, "r a", "ptx::load<ptx::u{bits}>({{&{0}}}, {1})"),
    StandIn(rf"{_LOAD}\.v(?P<n>2|4){_WORD}", "v{n} a", "ptx::load<ptx::u{bits}>({0}, {1})"),
    StandIn(_STORE + _WORD, "a r", "ptx::store<ptx::u{bits}>({0}, {{&{1}}})"),
    StandIn(rf"{_STORE}\.v(?P<n>2|4){_WORD}", "a v{n}", "ptx::store<ptx::u{bits}>({0}, {1})"),
    StandIn(r"prefetch\.global\.L2", "a", ""),
    StandIn(
        r"atom(?P<is_ordered>\.acq_rel)?(\.gpu)?\.inc\.u32",
        "r a [ri]",
        "{0} = ptx::increment({1}, {2}, {is_ordered})",
    ),
    StandIn(_COPY, "a a [ri]", "ptx::start_copy({0}, {1}, {2}, {2}, {is_16_only})"),
    StandIn(_COPY, "a a [ri] [ri]", "ptx::start_copy({0}, {1}, {2}, {3}, {is_16_only})"),
    StandIn(r"cp\.async\.commit_group", "", "ptx::commit_copies()"),
    StandIn(r"cp\.async\.wait_group", "[ri]", "ptx::await_copies({0})"),
    StandIn(r"cp\.async\.wait_all", "", "ptx::commit_copies(), ptx::await_copies(0)"),
    StandIn(r"bar\.sync", "[ri] [ri]", "cuspec_cpu::sync_named({0}, {1})"),
    StandIn(r"barrier\.cluster\.arrive(\.relaxed)?", "", "cuspec_cpu::arrive_in_cluster()"),
    StandIn(r"barrier\.cluster\.wait", "", "cuspec_cpu::await_cluster(__bss_start, _end)"),
    StandIn(r"griddepcontrol\.(wait|launch_dependents)", "", ""),  # launches take turns here
    # Here the cluster's barrier takes the place of an mbarrier, on which all its threads wait.
    StandIn(r"mbarrier\.(init|arrive\.expect_tx)\.b64", "(_ )?a [ri]", ""),
    StandIn(r"fence\.mbarrier_init\.release\.cluster", "", ""),
    StandIn(
        r"st\.async\.mbarrier::complete_tx::bytes\.b32",
        "a r a",
        "ptx::store<ptx::u32>({0}, {{&{1}}})",
    ),
    StandIn(
        r"mbarrier\.try_wait\.parity\.b64",
        "r a [ri]",
        "cuspec_cpu::arrive_in_cluster(), cuspec_cpu::await_cluster(__bss_start, _end), {0} = 1",
    ),
    StandIn(r"lop3\.b32", "r [ri] [ri] [ri] i", "{0} = ptx::by_truth_table({1}, {2}, {3}, {4})"),
    StandIn(r"selp\.[bsuf](16|32|64)", "r [ri] [ri] r", "{0} = {3} ? {1} : {2}"),
    StandIn(r"mapa\.u64", "r r [ri]", "{0} = cuspec_cpu::address_in_block({1}, {2})"),
    StandIn(r"ldmatrix\.sync\.aligned\.m8n8\.x4\.shared\.b16", "v4 a", "ptx::ldmatrix({0}, {1})"),
    StandIn(
        r"mma\.sync\.aligned\.m16n8k8\.row\.col\.f32\.(?P<type>f16)\.f16\.f32", "v4 v2 v1 v4", _MMA
    ),
    StandIn(rf"mma\.sync\.aligned\.m16n8k16\.row\.col\.f32\.{_HALF}\.f32", "v4 v4 v2 v4", _MMA),
    StandIn(
        rf"wgmma\.mma_async\.sync\.aligned\.m64n(?P<n>\d+)k16\.f32\.{_HALF}",
        r"v\d+ v4 r [ri] i i i",
        "ptx::wgmma<ptx::{type}, {n}>({0}, {1}, {2}, {3}, {4} * {5}, {6})",
    ),
    # wgmma's stand-in has finished when it returns, so these have nothing to order.
    StandIn(r"wgmma\.(fence|commit_group)\.sync\.aligned|fence\.proxy\.async\.shared::cta", "", ""),
    StandIn(r"wgmma\.wait_group\.sync\.aligned", "[ri]", ""),
)

_SPECIAL_REGISTERS = {
    "%%laneid": "cuspec_cpu::lane()",
    "%%cluster_nctarank": "cuspec_cpu::position.cluster_size",
}
_ASM = re.compile(r"\b(?:asm|__asm|__asm__)\s*(?:volatile|__volatile__)?\s*\(")
_STRINGS = re.compile(r'(?:\s*"(?:\\.|[^"\\])*")+\s*')
_OPERAND = re.compile(r'\s*"([=+]?)[hrlfdn]"\s*(\(.*\))\s*', re.DOTALL)


class _UnknownError(Exception):
    """Its argument names what has no stand-in."""


def _split(text: str, separator: str) -> list[str]:
    """At each separator that is outside strings and brackets."""
    parts, depth, start = [], 0, 0
    for offset, character in enumerate(code_of(text)):
        depth += (character in "([{") - (character in ")]}")
        if character == separator and not depth:
            parts.append(text[start:offset])
            start = offset + 1
    return [*parts, text[start:]]


def _operand(text: str, registers: dict[str, str]) -> tuple[str, str]:
    """Its kind, and its value in C++."""
    text = text.strip()
    if text in registers:
        return "r", registers[text]
    if text == "_":  # a result that is thrown away
        return text, text
    if text in _SPECIAL_REGISTERS:
        return "i", _SPECIAL_REGISTERS[text]
    if re.fullmatch(r"-?(\d+|0[xX][\da-fA-F]+)|0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", text):
        return "i", f"ptx::Word({re.sub('^0[fFdD]', '0x', text)}ll)"
    if text.startswith("["):
        return "a", " + ".join(_operand(x, registers)[1] for x in text[1:-1].split("+"))
    names = [x.strip() for x in text[1:-1].split(",")]
    if text.startswith("{") and set(names) <= set(registers):
        return f"v{len(names)}", f"{{{', '.join(f'&{registers[x]}' for x in names)}}}"
    raise _UnknownError(f"the operand {text}")


def _instruction(text: str, registers: dict[str, str]) -> str:
    if predicated := re.fullmatch(r"@(!?)(\S+) (.*)", text):
        condition = predicated[1] + _operand(predicated[2], registers)[1]
        return f"if ({condition}) {{ {_instruction(predicated[3], registers)} }}"
    if declared := re.fullmatch(r"\.reg \.\w+ (\w+(?: ?, ?\w+)*)", text):
        names = {x: f"cuspec_register_{x}" for x in re.findall(r"\w+", declared[1])}
        registers |= names
        return "".join(f"ptx::Word {x} = 0;" for x in names.values())
    opcode, _, rest = text.partition(" ")
    for stand_in in STAND_INS:
        if found := re.fullmatch(stand_in.opcode, opcode):
            operands = [_operand(x, registers) for x in _split(rest, ",") if rest]
            fields = {
                name: str(bool(x)).lower() if name.startswith("is_") else x
                for name, x in found.groupdict().items()
            }
            if re.fullmatch(stand_in.operands.format(**fields), " ".join(x for x, _ in operands)):
                return stand_in.code.format(*(x for _, x in operands), **fields) + ";"
    raise _UnknownError(opcode)


def _statement(arguments: str) -> str:
    """`arguments` is what stands between the parentheses of `asm`."""
    template, *lists = _split(arguments.replace("\\\n", " "), ":")
    operands = [_OPERAND.fullmatch(x) for y in lists[:2] if y.strip() for x in _split(y, ",")]
    if not _STRINGS.fullmatch(template) or not all(operands):
        raise _UnknownError("an asm statement that is put together by macros, or is not PTX")
    ptx = re.sub(r"\\[nt]", " ", "".join(re.findall(r'"((?:\\.|[^"\\])*)"', template)))
    registers = {f"%{i}": f"cuspec_operand_{i}" for i in range(len(operands))}
    before, after = [], []
    for (access, value), name in zip(
        (x.groups() for x in operands if x), registers.values(), strict=True
    ):
        if access:
            before.append(f"auto& {name}_place = {value};")
            value = f"{name}_place"
            after.append(f"ptx::assign({value}, {name});")
        before.append(f"ptx::Word {name} = {0 if access == '=' else f'ptx::word({value})'};")
    instructions = (" ".join(x.split()).lstrip("{} ") for x in ptx.split(";"))
    body = [_instruction(x, registers) for x in instructions if x]
    return " ".join(["namespace ptx = cuspec_cpu::ptx;", *before, *body, *after]) if body else ""


def with_stand_ins(name: str, text: str) -> str:
    """Every line keeps its number. A statement with no stand-in ends the launch that reaches it."""
    if not _ASM.search(text):
        return text
    code, plain = code_of(text), without_comments(text)
    for found in reversed(list(_ASM.finditer(code))):
        end, depth = found.end(), 1
        while depth and end < len(code):
            depth += (code[end] == "(") - (code[end] == ")")
            end += 1
        try:
            body = _statement(plain[found.end() : end - 1]).replace("\n", " ")
        except _UnknownError as error:
            message = f"{place_of(name, plain, found.start())}: {NO_STAND_IN} {error}"
            body = 'cuspec_cpu::fault("{}");'.format(re.sub(r'["\\]', "", message))
        line_ends = "".join(re.findall(r"\\?\n", plain[found.start() : end]))
        text = f"{text[: found.start()]}do {{ {body} }} while (0){line_ends}{text[end:]}"
    return text
