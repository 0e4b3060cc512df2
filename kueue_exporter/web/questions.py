"""The routes behind `--server`."""

from collections.abc import Awaitable, Callable, Collection

from aiohttp import web

from kueue_exporter.base.text import check_namespace
from kueue_exporter.core import lookup
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.incidents import worst_incidents
from kueue_exporter.core.queries import AmbiguousName, Target
from kueue_exporter.core.rows import make_rows
from kueue_exporter.web.answers import Answer
from kueue_exporter.web.query import LARGEST_PAGE, read_faults, read_unqueued, read_values
from kueue_exporter.web.security.viewer import viewer_of

# Judges a request's body, whose jobs must lie in these namespaces. Raises ValueError for a bad one.
# It also gives the names of those jobs and of their LocalQueues.
Checker = Callable[[bytes, Collection[str]], Awaitable[tuple[object, Collection[str]]]]
_MOST_NAMESPACES = 20


class Questions:
    def __init__(self, exporter: Exporter, checker: Checker | None) -> None:
        self._exporter = exporter
        self._checker = checker

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/explain", self._route(self._explain)),
            web.get("/api/v1/wait", self._route(self._wait)),
            web.post("/api/v1/check", self._route(self._check)),
        ]

    def _route(
        self, answer: Callable[[web.Request, list[str]], Awaitable[Answer]]
    ) -> Callable[[web.Request], Awaitable[Answer]]:
        async def handle(request: web.Request) -> Answer:
            await self._exporter.catch_up()
            store, namespaces = self._exporter.view().store, sorted(read_values(request, "namespace"))
            if not store.listed and store.installed is not False:
                return _error(503, f"Workloads have not been listed: {store.problem or 'still listing'}")
            if not all(map(viewer_of(request).sees, namespaces)):
                return _error(403, "the token may not list Workloads in that namespace")
            try:
                if len(namespaces) > _MOST_NAMESPACES:
                    raise ValueError(f"name at most {_MOST_NAMESPACES} namespaces")
                return await answer(request, list(map(check_namespace, namespaces)))
            except (ValueError, AmbiguousName) as error:
                return _error(400, str(error))

        return handle

    async def _explain(self, request: web.Request, namespaces: list[str]) -> Answer:
        """Without a name there are no rows: the lists have them, page by page."""
        exporter, views = self._exporter, list(self._exporter.views())
        visible = viewer_of(request).among(namespaces or None)
        if "name" not in request.query:
            incidents = worst_incidents(read_faults(exporter, request, visible, views), LARGEST_PAGE)
            return self._answer(incidents=incidents, unqueued=read_unqueued(exporter, visible)[:LARGEST_PAGE])
        target = Target.parse(request.query["name"])
        places = [None] if visible is None else sorted(visible)
        named = [lookup.look_up(exporter, target, namespace) for namespace in places]
        found = [pair for each in named for pair in each.jobs][:LARGEST_PAGE]
        jobs = [job for _, job in found]
        incidents = worst_incidents(exporter.faults(visible, jobs, views) if jobs else [], LARGEST_PAGE)
        why = "" if jobs else next(filter(None, (lookup.why_none(exporter, target, n) for n in places)), "")
        # All are prepared before the first is awaited, while their views are good.
        by_view = {view: [job for each, job in found if each is view] for view, _ in found}
        batches = [make_rows(view, batch, with_holders=True) for view, batch in by_view.items()]
        return self._answer(
            incidents=incidents,
            unqueued=[row for each in named for row in each.unqueued],
            why_none=why,
            rows=[row for batch in batches for row in await batch],
        )

    async def _wait(self, request: web.Request, namespaces: list[str]) -> Answer:
        if len(namespaces) != 1 or "name" not in request.query:
            raise ValueError("give a name and one namespace")
        exporter, view, [namespace] = self._exporter, self._exporter.view(), namespaces
        if view.store.installed is False:
            raise ValueError("this cluster does not serve Kueue's Workloads")
        target = lookup.target_to_wait_for(request.query["name"])
        problem = None if view.store.up else view.store.problem
        job = lookup.job_to_wait_for(view, target, namespace)
        if job is None:
            unqueued = [row for row in exporter.unqueued(namespace) if target.names(row.kind, row.name)]
            why = lookup.why_none(exporter, target, namespace)
            return self._answer(problem=problem, unqueued=unqueued, why_none=why)
        facts = job.diagnosis.was_admitted, job.diagnosis.deleting, view.never_starts(job)
        [row] = await make_rows(view, [job])
        return self._answer(problem=problem, sighting=lookup.Sighting(row, *facts))

    async def _check(self, request: web.Request, namespaces: list[str]) -> Answer:
        if self._checker is None or not namespaces:
            raise ValueError("give the jobs' namespaces" if self._checker else "this exporter checks nothing")
        checked, names = await self._checker(await request.read(), namespaces)
        answer = self._answer(checked=checked)
        answer.own_names = names
        return answer

    def _answer(self, **data: object) -> Answer:
        return Answer(data | {"notes": self._notes()})

    def _notes(self) -> list[str]:
        exporter = self._exporter
        unseen = [store for store in exporter.stores() if store.problem and not store.declined]
        return [
            *filter(None, [exporter.declined()]),
            *(f"The exporter cannot see {each.resource.plural} now: {each.problem}" for each in unseen),
            *(note for each in exporter.schedulers for note in each.caveats(False)),
        ]


def _error(status: int, problem: str) -> Answer:
    return Answer({"error": problem}, status=status)
