"""One layer's tensors, and what the model's `quantization_config` says of them."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from codegen.errors import InputError
from codegen.formats import dtypes
from codegen.formats.dtypes import Array

# A config's field, and the fact about a layer that it states.
_FACTS = {
    "bits": "bits",
    "num_bits": "bits",
    "w_bit": "bits",
    "type": "type",
    "group_size": "group",
    "q_group_size": "group",
    "block_structure": "block",
    "weight_block_size": "block",
    "sym": "is_symmetric",
    "symmetric": "is_symmetric",
    "strategy": "strategy",
    "quant_method": "method",
}


@dataclass
class Layer:
    arrays: Mapping[str, Array]
    config: Mapping[str, Any] | None
    facts: dict[str, Collection[Any]] = field(default_factory=dict)  # each with its allowed values

    def take(self, name: str, kinds: str, *shapes: tuple[int, ...]) -> Array:
        """A tensor of one of these dtypes and, if any is given, of these shapes."""
        array = self.arrays[name]
        if (dtype := dtypes.parse(array.dtype).name) not in kinds.split():
            raise InputError(f"{name} must be {' or '.join(kinds.split())}, not {dtype}")
        if shapes and array.shape not in shapes:
            wanted = " or ".join(map(str, dict.fromkeys(shapes)))
            raise InputError(f"{name} must have shape {wanted}, not {array.shape}")
        return array

    def matrix(self, name: str, kinds: str) -> Array:
        """With any leading axes, such as one for experts."""
        array = self.take(name, kinds)
        if array.ndim < 2 or 0 in array.shape[-2:]:
            raise InputError(f"{name} must be a matrix, not of shape {array.shape}")
        return array

    def _schemes(self) -> Iterator[Mapping[str, Any]]:
        """A config may have several, each for some of the model's layers."""
        config = self.config or {}
        groups = config.get("config_groups")
        own = [x.get("weights") for x in groups.values()] if isinstance(groups, Mapping) else []
        yield from ({**config, **x} for x in filter(None, own)) if any(own) else [config]

    def stated(self, fact: str) -> list[Any]:
        return [y for x in self._schemes() for key, y in x.items() if _FACTS.get(key) == fact]

    def _fits(self, key: str, value: Any) -> bool:
        shown = self.facts.get(_FACTS.get(key, ""))
        return shown is None or (list(value) if isinstance(value, tuple) else value) in shown

    def require_agreement(self) -> None:
        """One of the config's schemes must fit all that the tensors have shown."""
        complaints = [
            [
                f"the config's {key} is {json.dumps(value, default=str)}, but the tensors have "
                + " or ".join(map(json.dumps, self.facts[_FACTS[key]]))
                for key, value in scheme.items()
                if value is not None and not self._fits(key, value)
            ]
            for scheme in self._schemes()
        ]
        if all(complaints):
            fewest = min(complaints, key=len)
            raise InputError("; ".join(fewest))
