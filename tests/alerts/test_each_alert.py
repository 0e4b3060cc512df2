"""Each fault of cases.py, under every way of running the exporter."""

import pytest

from tests.alerts import states
from tests.alerts.cases import BEGINS, CASE, CASES, EXPLAIN, IN_ML
from tests.alerts.rule_files import PAGE, RULE_FILES, alerts, with_duration, with_page, write_changed
from tests.alerts.scrapes import clusters, firing
from tests.alerts.story import Story

LIMITED = ("kueue_exporter_trouble_oldest_info", "kueue_exporter_workload_since_timestamp_seconds")
# No timestamp tells a new process when these began.
TIMED_ANEW = (
    "KueueLeaseNotFound",
    "KaiwoQueueConfigFlapping",
    "KaiwoQueueConfigDrift",
    "KaiWebhookBroken",
    "KaiQueueOrphaned",
)
# A certificate grows old whether or not anyone looks.
TRUE_UNSEEN = "KaiWebhookCertificateExpiring"
# The rules share one form, so replicas and restarts are tried on every page and on some of the rest.
SAMPLE = [case for place, case in enumerate(CASES) if case.severity == "critical" or place % 4 == 0]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.alert)


def named(case):
    return f'alertname="{case.alert}"'


def test_every_alert_on_the_cluster_has_a_case():
    on_the_cluster = [rule for rule in alerts() if not rule["alert"].startswith("KueueExporter")]
    assert sorted((case.alert, case.severity) for case in CASES) == sorted(
        (rule["alert"], rule["labels"]["severity"]) for rule in on_the_cluster
    )


@each(CASES)
def test_as_shipped_it_fires_on_time_with_its_reason_and_no_link_and_resolves_with_the_fix(case, tmp_path):
    expected = case.firing(description=case.whole_description())
    case.story.unlabelled().assert_fires(tmp_path, expected, rules=RULE_FILES, only=named(case))


@each(CASES)
def test_it_links_to_the_page_and_reads_well_without_the_named_series(case, tmp_path):
    link = f" {PAGE}{case.page}"
    scrapes = clusters(
        one=case.scrapes,
        two=case.scrapes + case.story.replica("b"),
        unnamed=case.scrapes.without(*LIMITED),
        quiet=Story(case.story.length),
    )
    scrapes.assert_fires(
        tmp_path,
        *(case.firing(description=case.whole_description() + link, cluster=name) for name in ("one", "two")),
        case.firing(description=case.description + ("" if case.named else link), cluster="unnamed"),
        rules=[write_changed(tmp_path, with_page)],
        only=named(case),
    )


@each(SAMPLE)
def test_it_fires_without_a_break_through_bad_scrapes_a_restart_and_a_rolling_update(case, tmp_path):
    story, soon = case.story, case.fires + 1
    ways = {"bad_scrapes": case.scrapes.missing([soon, soon + 1])}
    if case.alert not in TIMED_ANEW:
        ways["restart"] = story.restarted(range(soon, soon + 1))
        ways["rolling_update"] = story.replica("old", range(soon + 1)) + story.replica(
            "new", range(soon, story.length)
        )
    clusters(**ways).assert_fires(tmp_path, *(case.firing(cluster=way) for way in ways), only=named(case))


@each(SAMPLE)
def test_a_stale_replica_neither_raises_nor_hides_it(case, tmp_path):
    story, late = case.story, case.fires + 1
    went_stale = story.losing(range(late, story.length)).replica("stale")
    clusters(
        never_current=story.losing(story.always),
        missed_the_fault=case.scrapes + story.losing(range(1, story.length)).replica("stale"),
        missed_the_fix=case.scrapes + went_stale,
        alone=went_stale,
    ).assert_fires(
        tmp_path,
        case.firing(cluster="missed_the_fault"),
        case.firing(cluster="missed_the_fix"),
        case.firing(range(case.fires, late + 2), cluster="alone"),
        only=named(case),
    )


@each([case for case in SAMPLE if case.alert != TRUE_UNSEEN])
def test_it_does_not_start_to_fire_from_what_was_last_seen(case, tmp_path):
    """With no stale markers, as after a restart of Prometheus."""
    unseen = range(case.fires, case.story.length)
    clusters(
        gone=case.scrapes.missing(unseen), stale=case.story.losing(unseen), seen=case.scrapes
    ).assert_fires(tmp_path, case.firing(cluster="seen"), only=named(case), stale_markers=False)


@each([case for case in CASES if case.severity == "critical"])
def test_a_restart_during_the_fault_never_brings_its_page_forward(case, tmp_path):
    restarts = {f"at_{minute}": range(minute, minute) for minute in range(BEGINS, case.fires)}
    scrapes = clusters(**{name: case.story.restarted(gap) for name, gap in restarts.items()})
    pages = f'ALERTS{{alertstate="firing", {named(case)}}}'
    (scrapes + clusters(other=case.scrapes)).assert_fires(
        tmp_path,
        case.firing(cluster="other"),
        only=f'{named(case)}, cluster="other"',
        queries=[
            (f"count(count_over_time({pages}[1d]))", case.fires - 1, []),
            (f"count({pages})", case.fixed - 1, [({}, len(restarts) + 1)]),
        ],
    )


@pytest.mark.parametrize(
    ("name", "seconds", "sooner"),
    [("KueueQueueBlocked", 180, 7), ("KueueWorkloadsWaitingLong", 86220, 3), ("KaiQueueOrphaned", 0, 5)],
)
def test_a_duration_changes_as_the_docs_say(name, seconds, sooner, tmp_path):
    case = CASE[name]
    rules = write_changed(
        tmp_path, lambda rule: with_duration(rule, seconds) if rule["alert"] == name else rule
    )
    expected = case.firing(range(case.fires - sooner, case.fixed))
    case.scrapes.assert_fires(tmp_path, expected, rules=[rules], only=named(case))


def test_a_wait_that_is_shorter_than_a_day_is_named_too(tmp_path):
    name = "KueueWorkloadsWaitingLong"
    rules = write_changed(tmp_path, lambda rule: with_duration(rule, 120) if rule["alert"] == name else rule)
    description = (
        f"A Workload in ml has waited for 2m 0s. {EXPLAIN} "
        "The oldest is ml/job-train (Job train), insufficient_quota."
    )
    expected = firing(name, "info", range(3, 5), **IN_ML)._replace(text=(CASE[name].summary, description))
    Story(5).workload(states.short_of_quota, range(1, 5)).assert_fires(tmp_path, expected, rules=[rules])


def test_a_blocked_queue_says_that_the_next_head_will_block_it_too(tmp_path):
    case = CASE["KueueQueueBlocked"]
    during = range(BEGINS, case.fixed)
    story = case.fault(Story(case.fixed + 4), during).workload(states.too_big, during, name="huge")
    also = "the head. 1 more behind it cannot be admitted either, and will block the queue next."
    expected = case.firing(description=case.whole_description().replace("the head.", also))
    story.unlabelled().assert_fires(tmp_path, expected, rules=RULE_FILES, only=named(case))
