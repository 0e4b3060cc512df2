import json
import sys
from collections.abc import Iterable, Mapping

import click
import msgspec


def print_json(value: object) -> None:
    click.echo(_indented(value))


def print_json_lists(lists: Mapping[str, Iterable[object]]) -> None:
    """What `print_json` would print, with only one item in memory at a time."""
    out = sys.stdout
    for index, (key, items) in enumerate(lists.items()):
        out.write(f"{',' if index else '{'}\n  {json.dumps(key)}: [")
        separator = ""
        for item in items:
            out.write(separator + f"\n{_indented(item)}".replace("\n", "\n    "))
            separator = ","
        out.write("\n  ]" if separator else "]")
    click.echo("\n}")


def _indented(value: object) -> str:
    # ASCII only, so that no control character in a message can reach a terminal.
    return msgspec.json.format(json.dumps(msgspec.to_builtins(value)), indent=2)
