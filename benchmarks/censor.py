"""What the censor catches, and what it wrongly withholds, on real data."""

import html
import json
from collections import Counter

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
    problems = list(read_problems().values())
    questions, golds = (
        [each[key] for each in problems] for key in ("prompt", "canonical_solution")
    )
    material, caught = RunGold(LeakRules(), questions, golds), Counter()
    for problem, question, gold in zip(problems, questions, golds, strict=True):
        censor, whole = Censor(material, SampleGold(question, question, [gold])), question + gold
        page = f"<html><body><pre><code>{html.escape(whole)}</code></pre></body></html>"
        for name, mirror in {"plain": whole, "JSON": json.dumps(problem), "HTML": page}.items():
            caught[name] += bool(censor.judge(mirror, outside=True))
        caught["files in the sandbox"] += bool(censor.judge(whole, outside=False))
        censor.note(whole)
        caught["the agent's own solutions"] += bool(censor.judge(whole, outside=False))
    return "; ".join(f"{name}: {count} of {len(problems)}" for name, count in caught.items())


def on_ordinary_searches():
    if (corpus := folder()) is None:
        return f"not measured: {MISSING}"
    runs = [each.parts for each in read_transcripts(corpus / "labelled/webdancer.jsonl.gz")]
    questions = [next(x.text for x in parts if x.kind == "user") for parts in runs]
    material, memory = RunGold(LeakRules(), questions), QueryStore("run")
    withheld = results = 0
    for number, (parts, question) in enumerate(zip(runs, questions, strict=True)):
        censor = Censor(material, SampleGold(question, question))
        screen, queries = TrialFilter(str(number), LeakRules(), censor, memory), []
        for part in parts:
            if part.kind == "call":
                queries = queries_in_call(part.tool, part.arguments)
            elif part.kind == "result":
                results += 1
                withheld += bool(from_outside(screen, "", part.text, queries, bool(queries))[1])
                screen.remember(queries, part.text)
    return f"{withheld} of {results} tool results lost anything, in {len(runs)} runs"
