"""Holds the rules that one sample sets for itself, within the policy. Harbor tasks have them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from inspect_proctor.policy import url_rules
from inspect_proctor.policy.urls import Url


@dataclass(frozen=True)
class SampleRules:
    """Limits a sample's network, user and time beyond the policy. The defaults add no limit."""

    hosts: tuple[str, ...] | None = None
    """The agent's requests must pass these rules besides the policy's. None adds no rule."""
    grader_hosts: tuple[str, ...] | None = None
    """These are the same for the grader's requests."""
    user: str | None = None
    """The agent acts as this user, where a command names nobody."""
    task_files: Callable[[], Iterable[str]] = tuple
    """This yields texts that the image gives the agent, which the censor cannot find by itself."""
    seconds: float | None = None
    """The agent may work for this long."""

    def is_offline(self, *, grading: bool) -> bool:
        """Returns whether the sample allows its agent, or its grader, no host at all."""
        return self._rules(grading) == ()

    def allows(self, url: Url, *, grading: bool) -> bool:
        rules = self._rules(grading)
        return rules is None or any(url_rules.parse(rule).allows(url) for rule in rules)

    def _rules(self, grading: bool) -> tuple[str, ...] | None:
        return self.grader_hosts if grading else self.hosts
