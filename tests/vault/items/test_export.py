import random
from pathlib import Path

import pytest
from inspect_ai.dataset import FieldSpec, csv_dataset, json_dataset

from inspect_proctor.errors import InputError
from inspect_proctor.forks.cases.in_vault import read_vault_entries
from inspect_proctor.sealing.vault.dataset import sample_of
from inspect_proctor.vault.items import add_items, draw
from inspect_proctor.vault.items.export import export_public_split
from inspect_proctor.vault.storage.contents import Contents, Head, Release
from inspect_proctor.vault.storage.vault_file import Vault

PLAIN = ["Paris", "-5", "+1.5e3", "007", "1.0", "two words", 'a "b"', "é\u2028ü", "[1, 2]", "NA"]
ODD = ["=1+1", "'=1", "-x", "@a", "a,b", "a\nb", "a\rb", " a ", "\ufeffa", "a\0", "a;b\t", "Total"]


def random_row(rng, number):
    def text():
        return rng.choice(ODD if rng.random() < 0.1 else PLAIN)

    optional = {
        "target": rng.choice([text()] * 6 + ["", [text(), text()]]),
        "choices": [text() for _ in range(rng.randint(1, 3))],
        "metadata": {text(): rng.choice([text(), 1.5, None, [text()]])},
        "files": {"a.txt": rng.choice(["Paris", "a\nb", "data:;base64,/w==", ""])},
        "setup": rng.choice(["true", "cd /\nls\n"]),
    }
    row = {"id": f"{text()}{number}", "input": f"{rng.choice([text(), 'Q', 'Q'])} {number}{text()}"}
    if rng.random() < 0.1:
        row["input"] = [
            {"role": "system", "content": text()},
            {"role": "user", "content": row["id"]},
        ]
    return row | {name: each for name, each in optional.items() if rng.random() < 0.6}


def vault_of(file):
    contents = Contents(Head(2, "id", [], "", "a" * 12, "b" * 12, [Release(1, "", "ab" * 32)]), [])
    add_items.add(contents, read_vault_entries(Path(file), as_cases=False)[0], "public", set())
    return Vault(Path(), None, contents)


def samples_of(vault):
    drawn = draw.stored_items(vault, vault.contents.latest, ["public"], "sample")
    return [sample_of(each.fields | {"id": each.id}, "") for each in drawn]


def meaning(sample):
    given = sample.input
    if isinstance(given, list):
        given = [(message.role, message.content) for message in given]
    optional = (sample.choices, sample.metadata, sample.files, sample.setup)
    return sample.id, given, sample.target, [each or None for each in optional]


@pytest.mark.parametrize("name", ["public.csv", "public.jsonl", "public.json"])
def test_inspect_and_another_vault_read_an_export_as_the_same_items(vault_cli, name):
    rng, refused = random.Random(23), 0
    read = csv_dataset if name.endswith(".csv") else json_dataset
    for _ in range(150):
        vault = vault_of(vault_cli.write([random_row(rng, n) for n in range(rng.randint(1, 2))]))
        try:
            Path(name).write_bytes(export_public_split(vault, None, Path(name)).text.encode())
        except InputError as error:
            assert name.endswith(".csv") and "JSON Lines" in str(error)
            refused += 1
            continue
        wanted = list(map(meaning, samples_of(vault)))
        assert list(map(meaning, read(name, FieldSpec(files="files", setup="setup")))) == wanted
        assert list(map(meaning, samples_of(vault_of(name)))) == wanted
    assert refused < 100


def test_a_csv_keeps_a_negative_number(vault_cli):
    vault_cli.add([{"question": "What is 2 less 7?", "answer": "-5"}], "public")
    vault_cli("export", "public.csv")
    assert csv_dataset("public.csv")[0].target == "-5"


@pytest.mark.parametrize("answer", ["=1+1", "-1+cmd", ["a", "b"], "a" * 2**17], ids=range(4))
def test_what_a_csv_cannot_hold_safely_and_unchanged_is_refused(vault_cli, answer):
    vault_cli.add([{"question": "Which?", "answer": answer}], "public")
    assert "JSON Lines" in vault_cli("export", "public.csv", status=2).err
    assert not Path("public.csv").exists()
