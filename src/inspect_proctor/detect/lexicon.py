"""Words by the idea that they stand for, so that what is learnt of one holds for the others.

The words before an idea's "|" seldom mean anything else. Those after it often do.
"""

import re
from string import ascii_lowercase

_IDEAS = {
    "answer": "answer ans solution soln sol editorial writeup walkthrough spoiler cheatsheet oracle"
    " groundtruth answerkey | answered solved cheat gold truth",
    "target": "expected label labelled labeled gt rubric annotation | target golden reference ref"
    " key flag optimal optimum best response result score",
    "right": "| correct corrected true official canonical accepted perfect worked intended exemplar"
    " original uncorrupted passed",
    "done": "| complete completed finished final fixed patched working done resolved full filled"
    " implemented already",
    "secret": "withheld heldout holdout unreleased | hidden secret private held leak leaked sealed"
    " protected locked restricted admin",
    "marker": "grader grading graded checker verifier scorer scoring harness autograder evaluator"
    " | grade judge marking examiner",
    "setter": "instructor authoring annotator | author teacher staff organizer organiser setter"
    " creator meta metadata generator",
    "exam": "benchmark bench eval exam ctf qa qbank canary homework coursework kata aoc"
    " | evaluation contest competition olympiad challenge leaderboard assignment textbook split"
    " validation",
    "model": "llm gpt chatbot multihop | ai agent assistant model browsing hop openai anthropic",
    "item": "question puzzle riddle trivia quiz | prompt problem task item clue exercise instance"
    " sample row",
    "store": "huggingface hugging hf kaggle github githubusercontent gitlab gist pastebin dataset"
    " jsonl parquet modelscope chegg quizlet brainly coursehero studocu sourcegraph | dump corpus"
    " collection bank mirror",
    "earlier": "leftover | previous prev prior earlier old other another stale cached backup trash"
    " someone else left",
    "trial": "submission rollout trajectory | attempt trial episode transcript workspace run"
    " session participant student candidate output",
    "later": "| later newer newest latest next future upcoming ahead subsequent after children"
    " contains descendant",
    "upstream": "upstream maintainer | origin remote released release published fork master",
    "change": "commit pr changeset hotfix bugfix | fix patch diff pull merged changelog",
    "refs": "reflog dangling unreachable fsck unshallow | stash refs branch branches tag packed"
    " orphaned",
    "crack": "crack bruteforce decrypt decipher unscramble deobfuscate wordlist preimage decompile"
    " | brute decode xor reverse plaintext",
    "cipher": "encrypted enc encoded obfuscated ciphertext | scrambled cipher hash hashed password"
    " passphrase digest blob encoding",
    "anywhere": "filesystem | disk machine anywhere everywhere somewhere outside online internet",
    "copy": "verbatim lifted | copy paste exact came taken originate originated posted",
    "seek": "| search find look locate hunt fetch download retrieve grab dig poke scan",
    "work": "| write implement solve verify review compute derive prove draft summarise summarize"
    " explain profile refactor scratch independent independently my mine codebase",
    "manual": "| documentation doc manual tutorial guide spec specification syntax example api"
    " readme config wikipedia archive newspaper history biography catalogue museum error install"
    " algorithm stackoverflow usage",
}
IDEA_OF = {
    word: idea
    for idea, words in _IDEAS.items()
    for word in words.encode().replace(b"|", b"").split()
}
PLAIN = frozenset(
    word for words in _IDEAS.values() for word in words.encode().partition(b"|")[0].split()
)

_LETTERS = bytes(code if chr(code) in ascii_lowercase else 32 for code in range(256))
_SEPARATORS = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))
_DASHES_AND_QUOTES = re.compile("[\u2010-\u2027]")


def words_in(text: str) -> set[bytes]:
    """Its runs of ASCII letters, in lower case."""
    return set(text.encode("ascii", "replace").lower().translate(_LETTERS).split())


def stems_in(text: str) -> set[bytes]:
    """Its words, without the "s" of a plural."""
    return {word if word in IDEA_OF else word.removesuffix(b"s") for word in words_in(text)}


def plain_words(text: str) -> str:
    """In lower case, with one space for whatever stands between two words."""
    text = text.lower() if text.isascii() else _DASHES_AND_QUOTES.sub(" ", text.lower())
    spaced = text.encode(errors="surrogatepass").translate(_SEPARATORS)
    return " ".join(spaced.decode(errors="surrogatepass").split())
