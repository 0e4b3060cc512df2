"""Colours, and the words that stand for numbers."""

from collections.abc import Mapping

from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import dashboard as model

from kueue_exporter.model.codes import Attention

# The same as on the status page.
ATTENTION_COLOURS = {
    Attention.ACTION_NEEDED: "red",
    Attention.UNKNOWN: "orange",
    Attention.WAITING: "blue",
    Attention.PAUSED: "purple",
    Attention.NONE: "green",
}
# Grafana's name for the theme's own text colour.
NEUTRAL = "text"

Words = list[model.ValueMapping]


def fixed(colour: str) -> FieldColor:
    return FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(colour)


def steps(base: str, *others: tuple[float, str]) -> ThresholdsConfig:
    """`base` is also the colour of a panel without data, so it is never green."""
    return ThresholdsConfig().steps(
        [model.Threshold(None, base), *(model.Threshold(*step) for step in others)]
    )


def words(meanings: Mapping[str, tuple[str, str]]) -> Words:
    """The text and the colour of each value."""
    results = {
        value: model.ValueMappingResult(text, colour, index=index)
        for index, (value, (text, colour)) in enumerate(meanings.items())
    }
    return [model.ValueMap(results)]


def good_or_bad(good: str, bad: str) -> Words:
    return words({"1": (good, "green"), "0": (bad, "red")})


ATTENTION_WORDS = words({name: (name, colour) for name, colour in ATTENTION_COLOURS.items()})
# For the share of replicas that are current. The first mapping that matches is the one shown.
FRESHNESS_WORDS: Words = [
    *good_or_bad("Current", "Stale"),
    model.RangeMap(
        model.DashboardRangeMapOptions(0, 1, model.ValueMappingResult("A replica is stale", "orange"))
    ),
]
