"""Which names can stand in generated C++."""

import re

from codegen.errors import InputError, Location

CPP_KEYWORDS = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t while
    xor xor_eq
    """.split()  # noqa: SIM905
)

LONGEST_NAME = 40  # keeps generated lines within 100 columns


def is_usable(name: str) -> bool:
    well_formed = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and "__" not in name
    return bool(well_formed) and name not in CPP_KEYWORDS and len(name) <= LONGEST_NAME


def require_usable(name: str, role: str, location: Location | None) -> None:
    if name in CPP_KEYWORDS:
        raise InputError(f"{role} '{name}' is a C++ keyword; choose another name", location)
    if not is_usable(name):
        raise InputError(
            f"{role} '{name}' is not a usable identifier: start with a letter, use at most "
            f"{LONGEST_NAME} ASCII letters, digits and single underscores",
            location,
        )
