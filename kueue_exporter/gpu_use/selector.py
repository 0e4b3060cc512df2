"""The label matchers that pick one cluster's series."""

import json
import re

_MATCHER = re.compile(
    r"""\s*([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*(?:("(?:[^"\\\n]|\\.)*")|([\w.:/-]+))\s*(?:,|\Z)""", re.ASCII
)


def parse_selector(text: str) -> str:
    """As PromQL, in which it can be nothing but matchers. Braces, and quotes around a word, are optional."""
    rest, matchers = text.strip().removeprefix("{").removesuffix("}").strip(), []
    while rest:
        if not (found := _MATCHER.match(rest)) or found[1] == "__name__":
            raise ValueError(f'{text!r} is not a list of label matchers, such as cluster="west"')
        matchers.append(f"{found[1]}{found[2]}{found[3] or json.dumps(found[4])}")
        rest = rest[found.end() :]
    return ",".join(matchers)
