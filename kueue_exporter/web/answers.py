"""The one way out for what the exporter knows. Routes return data, which is cleared for its reader here.

A route that answers in any other way is closed to tenants.
"""

from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from kueue_exporter.core.exporter import Exporter
from kueue_exporter.web.frame import frame
from kueue_exporter.web.security.hiding import hide_others
from kueue_exporter.web.security.others import Others
from kueue_exporter.web.security.viewer import viewer_of
from kueue_exporter.web.templating import make_templates


class Answer(web.Response):
    """A page if it has a template, else JSON. It has no body until it has passed through `Answers`."""

    def __init__(self, data: object, template: str | None = None, status: int = 200) -> None:
        super().__init__(status=status, content_type="text/html" if template else "application/json")
        self.data = data
        self.template = template


def problem_page(status: int, problem: str) -> Answer:
    return Answer({"problem": problem}, "problem.html", status)


class Answers:
    def __init__(self, exporter: Exporter) -> None:
        self._exporter = exporter
        self._templates = make_templates()

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await handler(request)
        own = viewer_of(request).namespaces
        if not isinstance(response, Answer):
            if own is None:
                return response
            raise web.HTTPForbidden(text="403: this needs permission to list Workloads in every namespace")
        data: Any = msgspec.to_builtins(response.data)
        if response.template:
            data |= msgspec.to_builtins(frame(self._exporter, request))
        if own is not None:
            data = hide_others(data, Others(self._exporter, own))
        if response.template:
            response.text = self._templates.get_template(response.template).render(data)
        else:
            response.body = msgspec.json.encode(data)
        return response
