"""The nodes that are at fault."""

from aiohttp import web

from kueue_exporter.engine.result import Result
from kueue_exporter.present.nodes import node_row, nodes_by_harm
from kueue_exporter.web.answers import Answer
from kueue_exporter.web.security.viewer import viewer_of

_NODES_SHOWN = 100


def nodes_page(result: Result, request: web.Request) -> Answer:
    bad, nodes = nodes_by_harm(result), result.snapshot.cluster.nodes
    data = {
        "nodes": [node_row(node, viewer_of(request).namespaces) for node in bad[:_NODES_SHOWN]],
        "total": len(bad),
        "seen": len(nodes.records()) if nodes.listed else None,
    }
    return Answer(data, "nodes.html")
