"""Which resources are accelerators. The definition holds for the whole process."""

import re
from collections.abc import Iterable
from enum import StrEnum, auto
from fnmatch import fnmatchcase
from functools import lru_cache


class Kind(StrEnum):
    DEVICE = auto()
    # A slice, core or time share of a device. It is never added to whole ones.
    PART = auto()
    NONE = auto()


Rule = tuple[str, Kind]

# The first match decides. Vendors also name memory, shares and network devices, so none gets a wildcard.
BUILT_IN: tuple[Rule, ...] = (
    ("*/gpu", Kind.DEVICE),
    ("google.com/tpu", Kind.DEVICE),
    ("habana.ai/gaudi", Kind.DEVICE),
    ("gpu.intel.com/i915", Kind.DEVICE),
    ("gpu.intel.com/xe", Kind.DEVICE),
    ("aws.amazon.com/neuron", Kind.DEVICE),
    ("aws.amazon.com/neurondevice", Kind.DEVICE),
    ("huawei.com/Ascend*-*", Kind.NONE),
    ("huawei.com/Ascend*", Kind.DEVICE),
    ("amd.com/spx_nps*", Kind.DEVICE),
    ("amd.com/*px_nps*", Kind.PART),
    ("nvidia.com/mig-*", Kind.PART),
    ("nvidia.com/gpu.shared", Kind.PART),
    ("aws.amazon.com/neuroncore", Kind.PART),
    ("volcano.sh/vgpu-number", Kind.PART),
)
_RULE = re.compile(rf"([\w.*/-]{{1,317}})(?:=({'|'.join(Kind)}))?", re.ASCII)
_rules = list(BUILT_IN)


def parse_rules(text: str) -> list[Rule]:
    """NAME or NAME=KIND, with commas between several."""
    rules = []
    for each in filter(None, text.split(",")):
        if not (form := _RULE.fullmatch(each)):
            raise ValueError(
                f"{each!r} is not a resource such as example.com/npu, alone or with =part or =none"
            )
        rules.append((form[1], Kind(form[2] or Kind.DEVICE)))
    return rules


def define_accelerators(rules: Iterable[Rule]) -> None:
    """They come before the built-in ones."""
    _rules[:] = [*rules, *BUILT_IN]
    _kind_of.cache_clear()


@lru_cache(maxsize=1024)
def _kind_of(resource: str) -> Kind:
    return next((kind for pattern, kind in _rules if fnmatchcase(resource, pattern)), Kind.NONE)


def is_accelerator(resource: str) -> bool:
    """A device or a part of one. To add amounts up, use `whole_devices`."""
    return _kind_of(resource) is not Kind.NONE


def whole_devices(amounts: Iterable[tuple[str, int]]) -> int:
    return sum(amount for resource, amount in amounts if _kind_of(resource) is Kind.DEVICE)
