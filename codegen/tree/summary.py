"""A difference as Markdown, for a pull request."""

from collections.abc import Sequence

from codegen.tree.difference import Difference

_MOST_IN_THE_OPEN = 24
_MOST_LISTED = 200  # a pull request's comment holds 65,536 characters


def _names(names: Sequence[str]) -> str:
    listing = ", ".join(f"`{name}`" for name in names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        listing += f", and {len(names) - _MOST_LISTED} more (`--json` has them all)"
    if len(names) <= _MOST_IN_THE_OPEN:
        return listing
    return f"<details><summary>{len(names)} names</summary>\n\n{listing}\n\n</details>"


def _grouped(reasons: dict[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason, []).append(name)
    return "\n\n".join(f"{reason}: {_names(names)}" for reason, names in groups.items())


def to_markdown(difference: Difference) -> str:
    d = difference
    signatures = "\n".join(
        f"- `{name}`\n  - was `({old})`\n  - now `({new})`"
        for name, (old, new) in d.signatures.items()
    )
    headers = "\n\n".join(
        f"`{path}` reaches {len(names)} kernel(s): {_names(names)}"
        for path, names in d.headers.items()
    )
    sections = {
        "Changed signatures (breaking)": signatures,
        "Removed (breaking)": _names(d.removed),
        "Added": _names(d.added),
        "Changed": _grouped({name: ", ".join(respects) for name, respects in d.changed.items()}),
        "Shared headers": headers,
        f"Changed in machine code ({d.compiled_with})": _grouped(d.machine_code),
        f"Changed in text only ({d.compiled_with})": _names(d.text_only),
        "Other files": _names(d.other_files),
    }
    body = [f"### {title}\n\n{text}" for title, text in sections.items() if text]
    changed = len(d.changed) + len(d.signatures)
    counts = f"{len(d.added)} added, {len(d.removed)} removed, {changed} changed."
    return "\n\n".join(["## Generated kernels", counts if body else "No changes.", *body]) + "\n"
