"""Decides which of a run's values is its score: the user's choice, the policy's, or the task's."""

from collections.abc import Iterable
from typing import NamedTuple

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.policy import Policy
from inspect_proctor.results.scoring.reducers import logged_reducer_name, without_package
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.transcripts.inspect_log.log_file import LogFile
from inspect_proctor.transcripts.json_values import JsonObject, as_label, as_object, objects_in

_MAX_LOGGED_MEAN = 1e300


class ScoreChoice(NamedTuple):
    """The values of `--scorer`, `--key` and `--cluster`."""

    scorer: str | None = None
    key: str | None = None
    cluster: str | None = None


def declared_headline(log: LogFile, policy: Policy | None) -> Headline:
    """Returns the headline that the policy names, with the task's own filling the gaps."""
    rules = (policy or Policy()).score
    logged = _logged_headline(log)
    scorer = rules.scorer or as_label(logged.get("scorer"))
    logged_key = as_label(logged.get("score"))
    # Inspect gives the scorer's own name as the key where the scorer has only one value.
    if scorer != logged.get("scorer") or logged_key == scorer:
        logged_key = None
    reducer = as_label(logged.get("reducer"))
    return Headline(
        scorer=scorer,
        key=rules.key or logged_key,
        range=rules.range,
        reducer=without_package(reducer) if reducer else logged_reducer_name([log], None),
        cluster=rules.cluster,
    )


def chosen_headline(
    declared: Headline, choice: ScoreChoice, history: JournalState, path: str, *, guess: bool
) -> Headline:
    """Returns the declared headline with the user's choice applied, or raises `InputError`.

    With `guess`, the first scorer and key stand in where nothing names one.
    """
    keys_by_scorer = _keys_by_scorer(history)
    scorer = _chosen_scorer(declared, choice, keys_by_scorer, path, guess)
    keys = keys_by_scorer.get(scorer or "", {})
    if choice.key and keys_by_scorer and choice.key not in keys:
        advice = suggestion(choice.key, keys) if keys else "It gives one value."
        raise InputError(f'--key: the scorer {scorer} in {path} has no "{choice.key}". {advice}')
    key = choice.key or None
    if key is None and scorer == declared.scorer:
        key = declared.key
    if key is None and (guess or choice.scorer):
        key = next(iter(keys), None)
    return declared.model_copy(update={"scorer": scorer, "key": key})


def logged_cluster_key(logs: Iterable[LogFile], headline: Headline) -> str | None:
    """Returns the key that the task gave to Inspect's `stderr(cluster=...)`."""
    for log in logs:
        for score in _logged_scores(log, headline):
            for metric in map(as_object, as_object(score.get("metrics")).values()):
                cluster_key = as_label(as_object(metric.get("params")).get("cluster"))
                if cluster_key:
                    return cluster_key
    return None


def logged_mean(log: LogFile, headline: Headline) -> float | None:
    """Returns the accuracy or mean that Inspect itself worked out for this headline."""
    for score in _logged_scores(log, headline):
        if without_package(score.get("reducer") or "mean") == headline.reducer:
            metrics = as_object(score.get("metrics"))
            value = as_object(metrics.get("accuracy") or metrics.get("mean")).get("value")
            if isinstance(value, int | float) and abs(value) < _MAX_LOGGED_MEAN:
                return value
    return None


def _keys_by_scorer(history: JournalState) -> dict[str, dict[str, None]]:
    """Returns every scorer that gave a value, each with its keys in the order first seen."""
    keys_by_scorer: dict[str, dict[str, None]] = {}
    for tries in history.tries.values():
        for scorer, value in tries[-1].values.items():
            keys = keys_by_scorer.setdefault(scorer, {})
            if isinstance(value, dict):
                keys.update(dict.fromkeys(value))
    return keys_by_scorer


def _chosen_scorer(
    declared: Headline,
    choice: ScoreChoice,
    keys_by_scorer: dict[str, dict[str, None]],
    path: str,
    guess: bool,
) -> str | None:
    if choice.scorer:
        if keys_by_scorer and choice.scorer not in keys_by_scorer:
            advice = suggestion(choice.scorer, keys_by_scorer)
            raise InputError(f'--scorer: {path} has no scorer "{choice.scorer}". {advice}')
        return choice.scorer
    scorer = declared.scorer
    if guess and keys_by_scorer and scorer not in keys_by_scorer:
        scorer = next(iter(keys_by_scorer))
    if choice.key and choice.key not in keys_by_scorer.get(scorer or "", ()):
        for name, keys in keys_by_scorer.items():
            if choice.key in keys:
                return name
    return scorer


def _logged_headline(log: LogFile) -> JsonObject:
    """Returns the headline that Inspect resolved, else the task's, else the log's first score."""
    results = as_object(log.header.get("results"))
    stated = as_object(results.get("headline")) or as_object(log.spec.get("headline_metric"))
    if stated:
        return stated
    first = next(iter(objects_in(results.get("scores"))), {})
    return first | {"score": first.get("name")}


def _logged_scores(log: LogFile, headline: Headline) -> list[JsonObject]:
    name = headline.key or headline.scorer
    return [
        score
        for score in objects_in(as_object(log.header.get("results")).get("scores"))
        if score.get("scorer") == headline.scorer and score.get("name") == name
    ]
