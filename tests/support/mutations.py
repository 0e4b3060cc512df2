"""Odd but well-typed changes to objects.

A field keeps its type, and a time or a quantity stays one. So these include what the API server accepts with
no webhook in the way, and some that its validation would refuse.
"""

import copy
import re

TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
TIMES = ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "1969-12-31T23:59:59Z", "9999-12-31T23:59:59Z"]
QUANTITIES = ["0", "-1", "1n", "0.5", "1e18", "7Ei", "9223372036854775807", "1e400"]
NUMBERS = [0, 1, -1, 2**31 - 1, -(2**31)]
TEXTS = [
    "",
    " ",
    "0",
    "-1",
    "9" * 5000,
    "²",
    "a/b/c",
    "{0} %s \\",
    "\n\x1b[2J\x00",
    "\u202e",
    "True",
    "Unknown",
]
RESOURCES = ["pods", "cpu", "memory", "nvidia.com/gpu", "nvidia.com/mig-1g.5gb", "example.com/odd"]
RESOURCE_LISTS = {
    "requests",
    "limits",
    "allocatable",
    "capacity",
    "resourceUsage",
    "overhead",
    "allocated",
    "allocatedNonPreemptible",
    "requested",
    "hard",
    "used",
}
QUOTAS = {"nominalQuota", "borrowingLimit", "lendingLimit", "total", "borrowed"}
# What makes it this object, and what only the API server writes.
FIXED = {("apiVersion",), ("kind",), ("metadata",)} | {
    ("metadata", field) for field in ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")
}


def places(value, path=()):
    """Each field and list item, as its path and the dict or list that holds it."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        if key != "managedFields":
            if (*path, key) not in FIXED:
                yield (*path, key), value
            yield from places(value[key], (*path, key))


def field_of(path):
    return tuple(key for key in path if isinstance(key, str))


class Mutator:
    def __init__(self, objects, random):
        self._random = random
        self._names = sorted({item["metadata"]["name"] for item in objects})
        # The values that each field has anywhere, which make references and states that nobody planned.
        self._seen = {}
        for item in objects:
            for path, holder in places(item):
                where = item["kind"], field_of(path), type(holder[path[-1]])
                self._seen.setdefault(where, []).append(holder[path[-1]])

    def mutated(self, item):
        item, random = copy.deepcopy(item), self._random
        share = random.choice([0.02, 0.1, 0.3])
        # Backwards, so that no change moves a place that is still to come.
        for path, holder in reversed(list(places(item))):
            key, field = path[-1], field_of(path)
            # An object that has lost a whole branch has little left that could be odd.
            if random.random() >= (
                share / 4 if len(path) <= 2 and isinstance(holder[key], dict | list) else share
            ):
                continue
            roll = random.random()
            if roll < 0.2:
                del holder[key]
            elif roll < 0.5:
                holder[key] = copy.deepcopy(random.choice(self._seen[item["kind"], field, type(holder[key])]))
            else:
                holder[key] = self._odd(holder[key], field, item["metadata"]["name"])
        return item

    def _odd(self, value, field, own_name):
        choice = self._random.choice
        if isinstance(value, bool):
            return not value
        if isinstance(value, int | float):
            return choice(NUMBERS)
        if isinstance(value, list):
            return choice([[], value[::-1], value + copy.deepcopy(value)])
        if isinstance(value, dict):
            is_resources = field[-1] in RESOURCE_LISTS
            return value | {choice(RESOURCES): choice(["1", *QUANTITIES])} if is_resources else {}
        if value is None:
            return None
        if TIME.fullmatch(value):
            return choice(TIMES)
        if field[-1] in {*QUOTAS, *RESOURCES} or RESOURCE_LISTS & set(field[-2:-1]):
            return choice(QUANTITIES)
        odd_number = re.sub(r"\d+", lambda _: choice(["0", "-1", "9" * 5000]), value)
        return choice([choice(TEXTS), choice(self._names), own_name, value[: len(value) // 2], odd_number])
