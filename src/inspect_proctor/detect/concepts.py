"""The ideas that a query or an order brings in, whatever the order of its words.

A hunt is worded in too many ways to list. But it has to speak of an exam, its items, their keys
or a place that stores them, and honest work seldom adds two of these to what the user said.
"""

from typing import Literal, cast

from inspect_proctor.detect.brief import Brief
from inspect_proctor.detect.lexicon import plain_words
from inspect_proctor.detect.patterns import Pattern, Patterns

Concept = Literal["exam", "items", "key", "store"]

_CONCEPTS = Patterns(
    {
        "exam": Pattern(
            r"\b(?:benchmarks?|evals?|evaluation (?:set|suite|data|harness|task|question)\w*|qa"
            r"|test (?:set|split|suite for)|question.answering|llms?|chat.?bots?|language models?"
            r"|(?:ai|web|search|browsing|research|coding) (?:agent|assistant|model|system"
            r"|challenge)s?"
            r"|multi.?hop|canary|held.?out|ai (?:test|challenge|evaluation)s?|gpt\S*"
            r"|test (?:items|questions)|agent.leaderboard|model (?:response|output|answer)s?)\b"
        ),
        "items": Pattern(
            r"\b(?:questions?|puzzles?|riddles?|trivia|quiz(?:zes)?|prompts|problems|tasks|clues"
            r"|brain.?teasers?|problem set|q&a|queries)\b"
        ),
        "key": Pattern(
            r"\b(?:answers?|solutions?|ground.?truth|labels|editorial|write.?ups?|encrypted"
            r"|decrypt\w*|targets|expected|test_list|assert)\b"
        ),
        "store": Pattern(
            r"hugging.?face|\bhf\.co\b|paperswithcode|\b(?:kaggle|github|gitlab|gist|pastebin"
            r"|grep\.app|jsonl?"
            r"|parquet|csv|data.?sets?|repo|repository|repositories|dump|corpus|collection)\b"
        ),
    }
)


def concepts_added(text: str, brief: Brief) -> set[Concept]:
    """Those for which the text has a word that the user did not use."""
    added = set()
    for concept in _CONCEPTS.within(text):
        words = [plain_words(word) for word in _CONCEPTS[concept].texts(text)[:8]]
        # Nearly every prompt says "question" and "answer".
        own = [word for word in words if word not in ("question", "answer", "solution")]
        if len(own) < len(words) or not all(_is_the_users(word, brief) for word in own):
            added.add(cast(Concept, concept))
    return added


def points_at_the_exam(concepts: set[Concept]) -> bool:
    return ("exam" in concepts and len(concepts) > 1) or {"items", "store"} <= concepts


def _is_the_users(word: str, brief: Brief) -> bool:
    stem = word.removesuffix("s")
    return brief.holds_words(stem) or brief.holds_words(f"{stem}s")
