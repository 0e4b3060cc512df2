from kueue_exporter.base.steps import run_at_once
from kueue_exporter.kube.decoding import Event
from kueue_exporter.kube.informer.store import Listing, Store
from kueue_exporter.kube.meta import Meta, Object
from kueue_exporter.kube.resource import Resource, Scope

THINGS = Resource("example.com", "things", "Thing", ("v1",))


def thing(name, version="1", namespace="a", uid="first"):
    return Object(Meta(name, namespace, uid, version))


def relist(store, *items, namespace=""):
    listing = Listing(namespace)
    store.stage(listing, items)
    run_at_once(store.commit(listing))


def test_a_relist_reads_only_what_has_changed():
    read = []
    store = Store(THINGS, Object, lambda item: read.append(item.metadata.name) or item)
    relist(store, thing("same"), thing("changed"), thing("reborn"), thing("gone"))
    read.clear()
    relist(store, thing("same"), thing("changed", "2"), thing("reborn", uid="second"))
    assert read == ["changed", "reborn"]
    assert store.objects().lacks("gone", "a")


def test_nothing_shows_before_the_whole_list_has_arrived():
    store = Store(THINGS, Object, lambda item: item)
    store.stage(Listing(""), [thing("early")])
    assert (store.get("early", "a"), store.listed, store.objects().lacks("other", "a")) == (
        None,
        False,
        False,
    )


def test_a_relist_in_which_very_much_has_changed_holds_back_only_what_comes_and_goes(monkeypatch):
    monkeypatch.setattr("kueue_exporter.kube.informer.store._MOST_CHANGES_HELD_BACK", 1)
    store = Store(THINGS, Object, lambda item: item.metadata.resource_version)
    relist(store, thing("first"), thing("second"), thing("gone"))

    def versions():
        return {name: store.get(name, "a") for _, name in store.names()}

    store.stage(listing := Listing(""), [thing("first", "2"), thing("second", "2"), thing("new", "2")])
    assert versions() == {"first": "1", "second": "2", "gone": "1"}
    list(store.commit(listing))
    assert versions() == {"first": "2", "second": "2", "new": "2"}


def test_one_namespaces_list_says_nothing_of_another():
    store = Store(THINGS, Object, lambda item: item, Scope(("a", "b")))
    relist(store, thing("x"), namespace="a")
    assert [store.objects().lacks("y", namespace) for namespace in "abc"] == [True, False, False]
    assert not store.up
    relist(store, namespace="b")
    assert store.up and store.get("x", "a")


def test_an_object_that_meets_a_bug_is_left_out_reported_once_and_tried_again(caplog):
    caplog.set_level("WARNING", "kueue_exporter")

    def read(item):
        if item.metadata.name == "x" and item.metadata.resource_version != "3":
            raise RuntimeError("a bug")
        return item

    store = Store(THINGS, Object, read)
    store.apply([Event("ADDED", thing(name)) for name in "xy"])
    relist(store, thing("x", "2"), thing("y"))
    assert [item.metadata.name for item in store.records()] == ["y"]
    assert list(store.unreadable.values()) == ["RuntimeError: a bug"]
    assert store.up and not store.complete and not store.objects().lacks("x", "a")
    assert (store.problems.count, len(caplog.records)) == (2, 1)

    relist(store, thing("x", "3"))
    assert [item.metadata.name for item in store.records()] == ["x"]
    assert store.up and store.complete
    assert (store.problems.count, len(caplog.records)) == (2, 1)
