from collections import Counter

from inspect_proctor.vault.items import draw
from inspect_proctor.vault.storage.usage_log import UsageRecord, UsageWriter
from inspect_proctor.vault.storage.vault_file import open_vault


def held_out(vault_cli, release=None):
    vault = open_vault(vault_cli.path, None)
    drawn = draw.stored_items(vault, vault.contents.release(release), ["holdout"], "sample")
    return {each.id: each for each in drawn}


def use(vault_cli, ids, exposed=()):
    drawn = held_out(vault_cli)
    record = UsageRecord(run=str(ids), name="run", time="", models=["acme/one"])
    record.releases = [drawn[ids[0]].label.release]
    record.seen = [drawn[id].label.number for id in ids]
    record.exposed = [drawn[id].label.canary for id in exposed]
    UsageWriter(open_vault(vault_cli.path, None)).write(record)


def test_rotation_retires_used_and_leaked_items_keeps_anchors_and_evens_out_a_key(vault_cli):
    vault_cli.add(range(12))
    # Most of the reserve is of one topic.
    vault_cli.add([*range(12, 27), *range(30, 180, 3)], "reserve")
    first = held_out(vault_cli)
    use(vault_cli, list(first)[:10], exposed=["riddle-0"])
    done = vault_cli.json("rotate", "--balance", "topic", "--leaked", "riddle-12", "--leaked", "#2")
    assert (done["release"], done["anchors"], done["unused"], done["drawn"]) == (2, 3, 2, 7)
    assert done["retired"] == {"used": 5, "leaked": 3}

    second, items = held_out(vault_cli), vault_cli.items()
    assert set(Counter(x.fields["metadata"]["topic"] for x in second.values()).values()) == {4}
    anchors = {id for id, each in second.items() if each.label.anchor}
    assert first.keys() & second.keys() == anchors | {"riddle-10", "riddle-11"}
    assert [items[f"riddle-{n}"]["reason"] for n in (0, 1, 12)] == ["leaked"] * 3

    use(vault_cli, list(second))
    assert vault_cli.json("rotate")["groups"] == {"a": 4, "b": 4, "c": 4}
    assert second.keys() & held_out(vault_cli).keys() == anchors
    assert (held_out(vault_cli, 1), held_out(vault_cli, 2)) == (first, second)


def test_adding_never_changes_a_release_that_was_used_or_rotated_in(vault_cli):
    assert [vault_cli.add([n])["release"] for n in (1, 2)] == [1, 1]
    use(vault_cli, ["riddle-1"])
    assert vault_cli.add([3])["release"] == 2
    vault_cli("rotate")
    assert vault_cli.add([4])["release"] == 4
    assert [len(held_out(vault_cli, n)) for n in (1, 2, 3, 4)] == [2, 3, 3, 4]


def test_a_rotation_that_cannot_be_made_changes_nothing(vault_cli):
    vault_cli.add(range(10))
    vault_cli.add([10], "reserve")
    before = (vault_cli.path / "vault.age").read_bytes()
    assert (
        "needs 8 fresh items, and the reserve has 1" in vault_cli("rotate", "--all", status=2).err
    )
    assert 'Did you mean "topic"' in vault_cli("rotate", "--balance", "topics", status=2).err
    assert "no item's id" in vault_cli("rotate", "--leaked", "nothing", status=2).err
    assert (vault_cli.path / "vault.age").read_bytes() == before


def test_a_holdout_that_shrinks_returns_unseen_items_to_the_reserve(vault_cli):
    vault_cli.add(range(10))
    assert vault_cli.json("rotate", "--size", 4)["returned"] == 6
    vault_cli("rotate", "--size", 10)
    assert [len(held_out(vault_cli, n)) for n in (1, 2, 3)] == [10, 4, 10]


def test_a_reserve_item_that_a_run_of_an_old_release_saw_is_never_drawn_as_fresh(vault_cli):
    vault_cli.add(range(4))
    vault_cli("rotate", "--size", 2)
    seen = UsageRecord(run="old", name="old", time="", releases=[1], seen=[1, 2, 3, 4])
    UsageWriter(open_vault(vault_cli.path, None)).write(seen)
    assert "the reserve has 0" in vault_cli("rotate", status=2).err


def test_a_key_is_evened_out_however_the_files_spelled_it(vault_cli):
    vault_cli.add([vault_cli.item(n, topic="Art") for n in range(4)], "reserve")
    rows = [{"question": f"{n}?", "Topic": " art" if n else "Law"} for n in range(3)]
    vault_cli.add(rows, "reserve")
    groups = vault_cli.json("rotate", "--size", 7, "--balance", "TOPIC")["groups"]
    assert {name.lower(): count for name, count in groups.items()} == {"art": 6, "law": 1}
