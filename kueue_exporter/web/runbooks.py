"""The alerts' runbooks as pages. They hold nothing of the cluster, so they need no Kubernetes token."""

from functools import cache
from itertools import pairwise
from pathlib import Path

from aiohttp import web
from markdown_it import MarkdownIt

from kueue_exporter.web.templating import make_templates, root_of

ROUTES = ("/runbooks", "/runbooks/", "/runbooks/{name}")
# The wheel carries docs/runbooks beside this file. A checkout has only the original.
_PACKAGED = Path(__file__).with_name("runbook_texts")
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "docs" / "runbooks"


class Runbooks:
    def __init__(self) -> None:
        self._templates = make_templates()
        self._files = {path.stem: path for path in sorted(_FOLDER.glob("*.md"))}

    def routes(self) -> list[web.RouteDef]:
        return [web.get(route, self._show) for route in ROUTES]

    async def _show(self, request: web.Request) -> web.Response:
        """One runbook. Without a name, or with an unknown one, the list of them."""
        name = request.match_info.get("name", "").removesuffix(".md")
        file = self._files.get(name)
        html = self._templates.get_template("runbook.html").render(
            root=root_of(request), name=name, names=self._files, runbook=file and _as_html(file)
        )
        return web.Response(text=html, status=404 if name and not file else 200, content_type="text/html")


@cache
def _as_html(file: Path) -> str:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(file.read_text(encoding="utf-8"))
    # Runbooks link to each other's sections, as NAME.md#fix.
    for token, text in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", text.content.lower())
    return str(markdown.renderer.render(tokens, markdown.options, {}))
