"""How fresh each cache is."""

from collections.abc import Container, Iterable, Iterator

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.objects import Need
from kueue_exporter.kube.informer.store import AnyStore

_RESOURCE = ("resource",)
INSTALLED = Metric(
    "source_installed", _RESOURCE, "1 if the cluster serves the resource. 0 is no error; absent until known."
)
UP = Metric(
    "source_up",
    _RESOURCE,
    "1 while the cache is known to be current, 0 within 2 minutes of an outage. "
    "Absent for a resource that is known not to be installed, or is optional and not permitted.",
)
LAST_CONTACT = Metric(
    "source_last_contact_timestamp_seconds", _RESOURCE, "The last proof that the cache was current."
)
EVENTS = Metric("source_events_total", _RESOURCE, "Watch events received.", "counter")
LISTS = Metric("source_lists_total", _RESOURCE, "Complete lists received.", "counter")
SKIPPED = Metric(
    "source_objects_skipped_total",
    _RESOURCE,
    "Objects that could not be read, judged or described. The log names each once.",
    "counter",
)
ERRORS = Metric("source_errors_total", ("resource", "reason"), "Failed requests and watches.", "counter")
METRICS = (INSTALLED, UP, LAST_CONTACT, EVENTS, LISTS, SKIPPED, ERRORS)


def collect_sources(stores: Iterable[AnyStore], down: Container[int] = ()) -> Iterator[Family]:
    """Stores whose id is in `down` are reported as down whatever their watch says."""
    # Where two stores read one resource, the one that is worse off speaks for it.
    reported = sorted(filter(_is_reported, stores), key=lambda store: not store.up)
    everything = list({(store.resource.name,): store for store in reported}.items())
    yield INSTALLED.of((name, store.installed) for name, store in everything if store.installed is not None)
    # A resource that we could not ask about counts as down: silence would look like health.
    present = [(name, store) for name, store in everything if store.installed is not False]
    yield UP.of((name, store.up and store.id not in down) for name, store in present)
    yield LAST_CONTACT.of((name, store.last_contact) for name, store in present if store.last_contact)
    yield EVENTS.of((name, store.counts.events) for name, store in present)
    yield LISTS.of((name, store.counts.lists) for name, store in present)
    yield SKIPPED.of((name, store.problems.count) for name, store in present)
    yield ERRORS.of(
        ((*name, reason), store.counts.errors[reason]) for name, store in present for reason in Reason
    )


def _is_reported(store: AnyStore) -> bool:
    return store.need is not Need.IF_PERMITTED or (store.attempted and not store.declined)
