"""Looking up what a message from the cluster means. The table is meanings.toml."""

import re
import tomllib
from functools import lru_cache
from importlib.resources import files

_TABLES: dict[str, dict[str, str]] = tomllib.loads(
    files("kueue_exporter.nodes").joinpath("meanings.toml").read_text(encoding="utf-8")
)


@lru_cache(maxsize=1024)
def meaning_of(reason: str, message: str) -> str:
    """What it means and what to do. Empty for a message that is not known."""
    said = f"{reason} {message}"
    for table in _TABLES.values():
        for pattern, advice in table.items() if re.search(table["when"], said) else ():
            if pattern != "when" and re.search(pattern, said, re.IGNORECASE):
                return advice
    return ""
