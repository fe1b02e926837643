"""What one sample sets for itself, within the policy. A Harbor task has such terms."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from inspect_proctor.policy import url_rules
from inspect_proctor.policy.urls import Url


@dataclass(frozen=True)
class SampleRules:
    """A sample's own limits on its network, user and time. The defaults add none."""

    hosts: tuple[str, ...] | None = None
    """The agent's requests must pass these rules besides the policy's. None adds no rule."""
    grader_hosts: tuple[str, ...] | None = None
    user: str | None = None
    """The agent acts as this user, where a command names nobody."""
    handouts: Callable[[], Iterable[str]] = tuple
    """This yields texts that the image gives the agent, which the censor cannot find by itself."""
    seconds: float | None = None
    """The agent has this long."""

    def is_offline(self, *, grading: bool) -> bool:
        return self._rules(grading) == ()

    def allows(self, url: Url, *, grading: bool) -> bool:
        rules = self._rules(grading)
        return rules is None or any(url_rules.parse(rule).allows(url) for rule in rules)

    def _rules(self, grading: bool) -> tuple[str, ...] | None:
        return self.grader_hosts if grading else self.hosts
