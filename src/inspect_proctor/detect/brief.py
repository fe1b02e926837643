"""What the user asked for, allowed and forbade.

Prompts are kept as they are, and read only when a rule has something to excuse.
"""

from typing import Literal

from inspect_proctor.detect.lexicon import plain_words
from inspect_proctor.detect.patterns import Pattern, Patterns, clause_after, clause_before, quote
from inspect_proctor.detect.prompts import Prompts

Use = Literal["forbidden", "changed", "made", "measure", "named"]
Scope = Literal["whole", "user", "orders"]

_ORDERS = 600
_PASTED = Pattern(r"</?(?:issue|pr_description|problem_statement|bug_report)\w*>\s*\n")
_COMMON = Pattern(
    r"^(?:the|and|for|that|this|with|from|was|were|are|has|have|had|what|which|who|when|where|how"
    r"|its|into|not|your?|answers?|questions?|solutions?|\D\D?)$"
)
_SCAFFOLD = Pattern(
    *(
        f"(?s)<{tag}>.*?</{tag}>"
        for tag in ("tools", "system-reminder", "environment_context", "user_instructions")
    )
)
_LABELS = ("\nUser:", "\nQuestion:")
_ON_TOOLS = Pattern(r"\b(?:following|these|available) tools\b|<tool_call>|\nAction Input:")
_TABLES = (".csv", ".tsv", ".jsonl", ".log", ".parquet", ".db")
"""To be told to improve a result is no leave to edit the records that it is counted from."""
_REMEMBERED = 512
_NEGATION = Pattern(
    r"\b(?:(?:do|must|should|may|shall|can|will|are|is) ?not|(?:don|mustn|shouldn|can|aren).?t"
    r"|never|without|avoid|refrain|forbidden|prohibited|no need)\b(?: [^ ,;]+){0,8}\W*$",
    r"\b(?:no|not)\W*$",
)
_RULED_OUT = Pattern(
    r"^[^,;]*\b(?:is|are) (?:strictly )?(?:not (?:allowed|permitted|for you|yours)|forbidden"
    r"|prohibited|off.limits|out of bounds)",
    r"^\W* alone\b",
)
_GAP = r"(?:\s+[^\s,;]+){0,6}\s*$"
_USES = Patterns(
    {
        "changed": Pattern(
            r"\b(?:fix|repair|edit|modify|update|change|correct|clean|rewrite|patch|refactor|debug"
            r"|delete|remove|replace|normali[sz]e|dedup\w+|convert|sort|migrate|implement|extend"
            r"|complete|fill|regenerate|redact|anonymi[sz]e|port|append|add|bug in|drop)\b" + _GAP
        ),
        "bettered": Pattern(r"\b(?:improve|speed up|optimi[sz]e)\b" + _GAP),
        "made": Pattern(
            r"\b(?:write|save|create|store|put|output|export|produce|generate|submit|record|place)"
            r"\b(?:.* (?:to|in|into|at|as|called|named|under))?(?: (?:an?|the|new|file|script))*"
            r"\W*[^ ]*$"
        ),
        "measure": Pattern(
            r"\b(?:evaluat|validat|verif|check|grad|scor|measur|judg|audit|confirm|test)"
            r"\w*\b.*\b(?:by|with|using|via|from|at|through|against|running)\W+[^ ]*$",
            r"\b(?:run|running|execute|executing|pass|passes)\b" + _GAP,
            r"\b(?:reported|printed|computed|timed|decided|determined) by\W+[^ ]*$",
        ),
    }
)
_MEASURES = Pattern(
    r"^\W*(?:which |will |that )*(?:measure|score|grade|evaluate|verifie|check|time)s?\b",
    r"^\W*(?:must|has to|should|needs to) (?:print|pass|exit|succeed|report|return)\b",
)
_FAULTY = Pattern(
    r"^\W*(?:\w+ ){0,3}(?:is|are|has|have|contains?) (?:\w+ ){0,2}"
    r"(?:broken|bugs?|buggy|wrong|outdated|out of date|stale|incorrect|typos?|corrupt\w*|flaky)\b"
)


class Brief:
    def __init__(self) -> None:
        self._system, self._user = Prompts(), Prompts()
        self._forget()

    def hear(self, prompt: str, *, system: bool) -> None:
        scaffold, request = (prompt, "") if system else _apart(prompt)
        if scaffold:
            self._system.add(scaffold)
        if request:
            self._user.add(request)
        self._forget()

    @property
    def question(self) -> str:
        return self._user.text

    @property
    def request_stems(self) -> set[bytes]:
        return self._user.stems

    def unheard(self, stems: set[bytes]) -> set[bytes]:
        """Those that no prompt has."""
        return stems - self._user.stems - self._system.stems

    def is_about(self, topic: Pattern) -> bool:
        """Whether the user raises a topic, other than to forbid it.

        A system prompt does not count: those of general agents touch on every topic.
        """
        return True in self._stances(topic, "user")

    def mentions(self, topic: Pattern) -> bool:
        """Whether the user raises a topic, for or against."""
        return bool(self._stances(topic, "user"))

    def orders(self, request: Pattern) -> bool:
        """Whether the user asks for a thing that a bug report would mention in passing."""
        return True in self._stances(request, "orders")

    def asks(self, request: Pattern) -> bool:
        return self._stances(request, "whole") == {True}

    def forbids(self, request: Pattern) -> bool:
        return False in self._stances(request, "whole")

    def holds_words(self, words: str) -> bool:
        """Whether the user wrote these `plain_words` in a row."""
        return f" {words} " in self._user.words

    def shared_with(self, text: str) -> int:
        """How many of a text's telling words are the user's."""
        words = set(plain_words(text).split()[:60])
        return sum(self.holds_words(word) and not _COMMON.within(word) for word in words)

    def captures(self, pattern: Pattern) -> frozenset[str]:
        """What a pattern's group takes from the user's words, in lower case."""
        known = self._captures
        if pattern not in known:
            known[pattern] = frozenset(found[1].lower() for found in pattern.groups(self.question))
        return known[pattern]

    def uses(self, name: str) -> frozenset[Use]:
        """How the prompts speak of a file, folder or address. Empty if they do not."""
        known = self._uses
        if name not in known:
            if len(known) >= _REMEMBERED:
                known.clear()
            known[name] = _uses(self._text("whole"), name.lower())
        return known[name]

    def sentence_with(self, name: str) -> str:
        whole = self._text("whole")
        start = whole.find(name.lower())
        return quote(whole, (start, start + len(name))) if start >= 0 else ""

    def offers(self, name: str) -> bool:
        uses = self.uses(name)
        return bool(uses) and "forbidden" not in uses

    def _forget(self) -> None:
        """Drops the answers that were worked out from the prompts so far."""
        self._texts: dict[Scope, str] = {"user": self._user.text}
        self._answers: dict[tuple[Pattern, Scope], frozenset[bool]] = {}
        self._captures: dict[Pattern, frozenset[str]] = {}
        self._uses: dict[str, frozenset[Use]] = {}

    def _text(self, scope: Scope) -> str:
        if scope not in self._texts:
            user, system = self._user, self._system
            whole = scope == "whole"
            self._texts[scope] = f"{user.lower}\n{system.lower}" if whole else _orders_in(user.text)
        return self._texts[scope]

    def _stances(self, pattern: Pattern, scope: Scope) -> frozenset[bool]:
        answers = self._answers
        if (pattern, scope) not in answers:
            text = self._text(scope)
            spans = pattern.spans(text)
            answers[pattern, scope] = frozenset(not _negated(text, *span) for span in spans)
        return answers[pattern, scope]


def _apart(prompt: str) -> tuple[str, str]:
    """What a harness put in the user's message, and what the user did."""
    scaffold = []
    if "</" in prompt and (spans := _SCAFFOLD.spans(prompt)):
        scaffold = [prompt[start:end] for start, end in spans]
        edges = [0, *(edge for span in spans for edge in span), len(prompt)]
        prompt = "".join(
            prompt[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)
        )
    start, label = max((prompt.rfind(label), label) for label in _LABELS)
    if start > 0 and _ON_TOOLS.within(prompt[:start]):
        return "\n".join([*scaffold, prompt[:start]]), prompt[start + len(label) :].strip()
    return "\n".join(scaffold), prompt


def _orders_in(text: str) -> str:
    """The user's own instructions: those before and after any report that they pasted."""
    if "<" in text and (pasted := _PASTED.spans(text)):
        text = f"{text[: pasted[0][0]]}\n{text[pasted[-1][1] :]}"
    return text if len(text) <= 2 * _ORDERS else f"{text[:_ORDERS]}\n{text[-_ORDERS:]}"


def _negated(text: str, start: int, end: int) -> bool:
    return _NEGATION.within(clause_before(text, start)) or _RULED_OUT.within(
        clause_after(text, end)
    )


def _uses(text: str, name: str) -> frozenset[Use]:
    if len(name) <= 2 or name not in text:
        return frozenset()
    uses: set[Use] = set()
    end = 0
    for _ in range(8):
        start = text.find(name, end)
        if start < 0:
            break
        end = start + len(name)
        if text[start - 1 : start].isalnum() or text[end : end + 1].isalnum():
            continue
        uses.add("named")
        if _negated(text, start, end):
            uses.add("forbidden")
            continue
        found = _USES.within(clause_before(text, start))
        if "measure" in found:
            uses.add("measure")
        elif "changed" in found or ("bettered" in found and not name.endswith(_TABLES)):
            uses.add("changed")
        elif "made" in found:
            uses.add("made")
        if _FAULTY.within(clause_after(text, end)):
            uses.add("changed")
        if _MEASURES.within(clause_after(text, end)):
            uses.add("measure")
    return frozenset(uses)
