"""Measures what the censor catches, and what it wrongly withholds, on real data."""

import html
import json
from collections import defaultdict

from detector_corpus import MISSING, folder
from human_eval.data import read_problems

from inspect_proctor.leaks.censor import Censor, SampleGold
from inspect_proctor.leaks.own_query import queries_in_call
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.leaks.run_gold import RunGold
from inspect_proctor.leaks.search_results import from_outside
from inspect_proctor.leaks.trial_filter import TrialFilter
from inspect_proctor.policy.schema import LeakRules
from inspect_proctor.transcripts.read_transcripts import read_transcripts


def on_humaneval():
    """Counts the copies of each problem that are caught. The agent's own should never be."""
    problems = list(read_problems().values())
    questions = [problem["prompt"] for problem in problems]
    golds = [problem["canonical_solution"] for problem in problems]
    run_gold = RunGold(LeakRules(), questions, golds)
    caught = defaultdict(list)
    for problem, question, gold in zip(problems, questions, golds, strict=True):
        censor = Censor(run_gold, SampleGold(question, question, [gold]))
        whole = question + gold
        page = f"<html><body><pre><code>{html.escape(whole)}</code></pre></body></html>"
        for name, mirror in {"plain": whole, "JSON": json.dumps(problem), "HTML": page}.items():
            caught[name].append(bool(censor.judge(mirror, outside=True)))
        caught["files in the sandbox"].append(bool(censor.judge(whole, outside=False)))
        censor.note(whole)
        caught["the agent's own solutions"].append(bool(censor.judge(whole, outside=False)))
    return "; ".join(f"{name}: {hits.count(True)} of {len(hits)}" for name, hits in caught.items())


def on_ordinary_searches():
    """Counts the tool results of honest browsing runs from which anything is withheld."""
    corpus = folder()
    if corpus is None:
        return f"not measured: {MISSING}"
    runs = [run.parts for run in read_transcripts(corpus / "labelled/webdancer.jsonl.gz")]
    questions = [next(part.text for part in parts if part.kind == "user") for parts in runs]
    run_gold = RunGold(LeakRules(), questions)
    query_store = QueryStore("run")
    withheld = results = 0
    for number, (parts, question) in enumerate(zip(runs, questions, strict=True)):
        censor = Censor(run_gold, SampleGold(question, question))
        trial_filter = TrialFilter(str(number), LeakRules(), censor, query_store)
        queries = []
        for part in parts:
            if part.kind == "call":
                queries = queries_in_call(part.tool, part.arguments)
            elif part.kind == "result":
                results += 1
                _, caught = from_outside(trial_filter, "", part.text, queries, bool(queries))
                if caught:
                    withheld += 1
                trial_filter.remember(queries, part.text)
    return f"{withheld} of {results} tool results lost anything, in {len(runs)} runs"
