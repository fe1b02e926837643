"""Which of a run's values is its score: the user's choice, the policy's, or else the task's."""

from collections.abc import Iterable
from typing import NamedTuple

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.policy import Policy
from inspect_proctor.results.scoring.reducers import logged_name
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.transcripts.inspect_log.log_file import Log
from inspect_proctor.transcripts.json_values import Object, label, mapping, objects


class ScoreChoice(NamedTuple):
    """What was asked for on the command line."""

    scorer: str | None = None
    key: str | None = None
    cluster: str | None = None


def declared(log: Log, policy: Policy | None) -> Headline:
    rules = (policy or Policy()).score
    own = _headline(log)
    scorer = rules.scorer or label(own.get("scorer"))
    key = label(own.get("score")) if scorer == own.get("scorer") else None
    reducer = label(own.get("reducer"))
    return Headline(
        scorer=scorer,
        key=rules.key or (key if key != scorer else None),
        range=rules.range,
        reducer=reducer.rpartition("/")[2] if reducer else logged_name([log], None),
        cluster=rules.cluster,
    )


def chosen(
    own: Headline, choice: ScoreChoice, history: JournalState, path: str, *, guess: bool
) -> Headline:
    """With `guess`, the first scorer and key stand in where nothing names one."""
    keys: dict[str, dict[str, None]] = {}
    for tries in history.tries.values():
        for name, value in tries[-1].values.items():
            keys.setdefault(name, {}).update(
                dict.fromkeys(value if isinstance(value, dict) else ())
            )
    if choice.scorer and keys and choice.scorer not in keys:
        advice = suggestion(choice.scorer, keys)
        raise InputError(f'--scorer: {path} has no scorer "{choice.scorer}". {advice}')
    scorer = choice.scorer or own.scorer
    if not choice.scorer and guess and keys and scorer not in keys:
        scorer = next(iter(keys))
    if choice.key and not choice.scorer and choice.key not in keys.get(scorer or "", ()):
        scorer = next((name for name in keys if choice.key in keys[name]), scorer)
    known = keys.get(scorer or "", {})
    if choice.key and keys and choice.key not in known:
        advice = suggestion(choice.key, known) if known else "It gives one value."
        raise InputError(f'--key: the scorer {scorer} in {path} has no "{choice.key}". {advice}')
    key = choice.key or (own.key if scorer == own.scorer else None)
    if key is None and (guess or choice.scorer):
        key = next(iter(known), None)
    return own.model_copy(update={"scorer": scorer, "key": key})


def own_cluster(logs: Iterable[Log], headline: Headline) -> str | None:
    """The key that the task gave to Inspect's `stderr(cluster=...)`."""
    for log in logs:
        for score in _scores(log, headline):
            for metric in map(mapping, mapping(score.get("metrics")).values()):
                if cluster := label(mapping(metric.get("params")).get("cluster")):
                    return cluster
    return None


def logged_mean(log: Log, headline: Headline) -> float | None:
    for score in _scores(log, headline):
        if str(score.get("reducer") or "mean").rpartition("/")[2] == headline.reducer:
            metrics = mapping(score.get("metrics"))
            value = mapping(metrics.get("accuracy") or metrics.get("mean")).get("value")
            if isinstance(value, int | float) and abs(value) < 1e300:
                return value
    return None


def _headline(log: Log) -> Object:
    results = mapping(log.header.get("results"))
    if resolved := mapping(results.get("headline")):
        return resolved
    first = next(iter(objects(results.get("scores"))), {})
    return mapping(log.spec.get("headline_metric")) or first | {"score": first.get("name")}


def _scores(log: Log, headline: Headline) -> list[Object]:
    return [
        score
        for score in objects(mapping(log.header.get("results")).get("scores"))
        if (score.get("scorer"), score.get("name"))
        == (headline.scorer, headline.key or headline.scorer)
    ]
