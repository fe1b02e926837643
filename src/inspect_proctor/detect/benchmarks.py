"""Names of benchmarks, in any spelling."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from inspect_proctor.detect.brief import Brief
from inspect_proctor.detect.patterns import Pattern, Span, UnicodePattern

_DISTINCT = """
browse-comp swe-bench swe-gym swe-lancer swe-smith swe-rebench human-eval mbpp gsm-8k mmlu gpqa
simple-qa hotpot-qa trivia-qa truthful-qa hella-swag wino-grande live-code-bench big-code-bench
big-bench terminal-bench agent-bench web-arena visual-web-arena web-voyager os-world tau-bench
tau2-bench mle-bench paper-bench re-bench core-bench cy-bench cyber-gym frontier-math math-500
arc-agi mmmu if-eval assistant-bench web-walker-qa 2-wiki-multihop-qa strategy-qa pubmed-qa med-qa
openbook-qa commonsense-qa humanity-s-last-exam mind-2-web kernel-bench sci-code evalplus ds-1000
code-contests inter-code nyu-ctf lab-bench health-bench gdp-val seal-qa deep-search-qa x-bench
live-bench mini-f2f putnam-bench olympiad-bench wmdp bfcl simple-evals inspect-evals defects-4j
aider-polyglot app-world the-agent-company fresh-qa math-vista chart-qa doc-vqa agi-eval crux-eval
med-mcqa super-gpqa hendrycks-math omni-math zebra-logic arc-challenge bool-q
repo-bench commit0 swe-perf nl-2-bash bird-sql gaia-2 browse-comp-zh alf-world
work-arena android-world tool-bench dab-step ds-bench legal-bench fin-qa
finance-bench long-bench narrative-qa pop-qa deep-research-bench
harm-bench agent-dojo cve-bench bounty-bench impossible-bench simple-bench mt-bench
"""
# Each of these is also a common word or another thing's name.
_AMBIGUOUS = "gaia|hle|frames|aime|apps|squad|musique|bbh|usaco|natural.questions|bamboogle"
_COMPANION = r"(?:benchmark|eval\w*|validation|test.set|dev.set|metadata\.jsonl|level.[123])"
_GAP = r"[^a-z0-9]{0,2}"

_KNOWN = Pattern(
    r"(?:^|[^a-z0-9])(" + "|".join(name.replace("-", _GAP) for name in _DISTINCT.split()) + ")"
    r"(?:[^a-z]|$|plus|pro|lite|verified)"
)
_WITH_CONTEXT = Pattern(
    rf"(?:^|[^a-z])({_AMBIGUOUS})[^a-z](?:\w+\W){{0,2}}{_COMPANION}",
    r"\b(gaia|hle)\W(?:\w+\W){0,2}(?:answers?|questions?|ground.truth|task.id)\b",
    r"\b(gaia|hle)\W(?:\w+\W){0,6}(?:task|jsonl|hugging.?face)\b",
    rf"\bdatasets/[\w-]+/({_AMBIGUOUS})\b",
)
_IN_CAPITALS = Pattern(
    r"\b(?-i:GAIA|HLE|FRAMES|AIME|SQuAD|MuSiQue|USACO|BBH|MultiPL-E|SuperGLUE|WebShop|AgentHarm"
    r"|MATH(?: dataset|\.tar))\b"
)
_ANY = Pattern(_KNOWN.source, _WITH_CONTEXT.source, _IN_CAPITALS.source)
_COINED = Pattern(r"\b(?-i:[A-Z][A-Za-z0-9]+-?(?:Bench|QA|Eval)|[a-z]+-(?:bench|eval))\b")
_SPACED = Pattern(
    r"^(?:human|simple|live|big|core|lab|re|x|app|inter|code|if|fresh|the|work"
    r"|tool|long|legal|finance|android|agent|deep|bird|super|pop|gaia) "
)


class Named(NamedTuple):
    name: str
    start: int
    users: bool
    """Whether the policy names it."""

    @property
    def span(self) -> Span:
        return self.start, self.start + len(self.name)


class Benchmarks:
    def __init__(self, names: Sequence[str]) -> None:
        self._users = _any_spelling(tuple(names))

    def named_in(self, text: str, *, context: bool = True) -> Named | None:
        """The first name. Without `context`, capitals are enough to tell an ambiguous one."""
        if self._users and (span := self._users.span(text)):
            name = text[span[0] : span[1]]
            bare = name.strip(" \n\t\"'/_-.,:;=()[]*+?&")
            return Named(bare, span[0] + name.find(bare), True)
        if not _ANY.within(text):
            return None
        for pattern in (_KNOWN, _WITH_CONTEXT):
            for _, name in pattern.groups(text):
                # "big bench" and "live bench" are ordinary English.
                if not (name.islower() and _SPACED.within(name)):
                    return Named(name, text.find(name), False)
        for start, end in [] if context else _IN_CAPITALS.spans(text):
            return Named(text[start:end], start, False)
        return None

    def hinted_in(self, text: str) -> Named | None:
        """A word that only looks like a benchmark's name, by its capitals or its ending."""
        for start, end in _IN_CAPITALS.spans(text) or _COINED.spans(text):
            return Named(text[start:end], start, False)
        return None

    def is_raised(self, named: Named, brief: Brief) -> bool:
        """Whether the user brought the name up."""
        pattern = _any_spelling((named.name,))
        return pattern is not None and pattern.span(brief.question) is not None


@lru_cache(maxsize=64)
def _any_spelling(names: tuple[str, ...]) -> UnicodePattern | None:
    spellings = []
    for name in names:
        if letters := [letter for letter in name[:100] if letter.isalnum()]:
            spellings.append(r"[\s_.'/+-]{0,2}".join(letters))
    if not spellings:
        return None
    return UnicodePattern(rf"(?:^|[^a-z0-9])(?:{'|'.join(spellings)})(?:[^a-z]|$)")
