"""The committed dashboards, and their queries as Grafana would send them."""

import json
import re
from typing import NamedTuple

from tests.support.programs import ROOT

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(ROOT.glob("grafana/*.json"))}
PANELS = {
    f"{name}/{panel['title']}": panel
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}
VARIABLES = {variable["name"]: variable for variable in DASHBOARDS["overview"]["templating"]["list"]}


class Query(NamedTuple):
    panel: str
    expression: str


QUERIES = {
    f"{name}/{target['refId']}": Query(name, target["expr"])
    for name, panel in PANELS.items()
    for target in panel["targets"]
}


def interpolate(expression, **chosen):
    """A variable that is not chosen stands at All."""
    values = {name: variable.get("allValue") for name, variable in VARIABLES.items()}
    values |= {"__rate_interval": "1m", "__range": "1h", **chosen}
    return re.sub(r"\$(\w+)", lambda variable: values[variable[1]], expression)


def options_of(prometheus, variable, **chosen):
    if asked := re.fullmatch(r"query_result\((.+)\)", VARIABLES[variable]["query"]):
        # Grafana applies the regex to each series as text.
        found = prometheus.query(interpolate(asked[1], **chosen))
        lines = [",".join(f'{label}="{text}"' for label, text in labels.items()) for labels, _ in found]
        return sorted(re.search(VARIABLES[variable]["regex"].strip("/"), line)[1] for line in lines)
    series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[variable]["query"]).groups()
    return prometheus.api(f"label/{label}/values", **{"match[]": interpolate(series, **chosen)})
