import pytest

from inspect_proctor.sandbox import requirements
from inspect_proctor.sandbox.probe_machine import diagnose


@pytest.mark.parametrize(
    ("engine", "compose", "status", "words"),
    [
        ("echo 26.1.5+dfsg1", "echo v2.26.1", "pass", "engine 26.1.5, Compose 2.26.1"),
        ("echo 20.10.24", "echo 2.26.1", "fail", "engine 20.10.24"),
        ("exit 1", "echo 2.26.1", "fail", "does not answer"),
        ("echo 26.1.5", "exit 1", "fail", "Compose is not installed"),
    ],
)
def test_docker_is_run_only_when_asked(tmp_path, monkeypatch, engine, compose, status, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    checks = [requirements.check_docker(contact_engine=contact) for contact in (False, True)]
    assert [check.status for check in checks] == ["warn", "fail"]
    script = f"#!/bin/sh\n: > ran\ncase $1 in version) {engine} ;; compose) {compose} ;; esac\n"
    (tmp_path / "docker").write_text(script)
    (tmp_path / "docker").chmod(0o755)
    assert requirements.check_docker().status == "pass" and not (tmp_path / "ran").exists()
    check = requirements.check_docker(contact_engine=True)
    assert check.status == status and words in check.evidence


def test_a_sandbox_that_cannot_start_is_reported_with_its_cause_and_one_fix(monkeypatch):
    monkeypatch.setattr(requirements, "requirements", list)
    monkeypatch.setattr(requirements, "bubblewrap", lambda: "/no/such/bwrap")
    [check] = diagnose()
    assert (check.check, check.status) == ("sandbox", "fail")
    assert "did not start" in check.evidence and "/no/such/bwrap" in check.evidence
    assert "proctor doctor" not in check.evidence
    assert check.fix == requirements.namespace_advice()
