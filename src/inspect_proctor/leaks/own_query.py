"""Tells a result that repeats the agent's own query from a source that holds the same words.

Taking the query out everywhere would blind the censor to any agent that searches for its question.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from inspect_proctor.text.normalize import View

MAX_QUERIES = 32

_QUERY_KEY = re.compile(
    r"(?i)q|s|k|kw|wd|_?nkw|text|terms?|words?|keywords?|quer(?:y|ies)|srsearch|question"
    r"|search(?:[_-]?(?:quer(?:y|ies)|terms?|text|string|for))?"
)
_SEARCH_PATH = re.compile(r"(?i)/(?:search|suche|recherche|buscar|busca|special:search)(?:[/.]|$)")
_SEARCHING = "搜 索|検 索|查 询|结 果|結 果|search\\w*|quer(?:y|ies)|results?|hits|match\\w*|found"
_SEARCHING += "|suche\\w*|ergebnis\\w*|recherche|resultats?|resultados?|busqueda|nothing"
_BEFORE = re.compile(
    f"(?: (?:q|s|k|query|queries|terms?|keywords?|value|search|searched|searching|matching|mean)"
    f"| (?:{_SEARCHING})(?: \\S+){{0,3}} (?:for|of|on|about|fur|nach|pour|para|de)"
    "| 搜 索| 検 索| 查 询) $".encode()
)
_AFTER = re.compile(
    "(?:\\S+ ){0,2}(?:search (?:results?|title)|did not match|(?:found|returned) (?:\\d+|no)"
    "|no results|搜 索|検 索) ".encode()
)
_ANSWER = re.compile(" (?:answers?|solution|target|label|gold|答 案|正 解) ".encode())
_NEAR = 200


def queries_in_url(url: str) -> list[str]:
    """Returns what a URL asks a site to search for."""
    if "?" not in url and "#" not in url and not _SEARCH_PATH.search(url):
        return []
    try:
        parts = urlsplit(url)
        asked = [value for key, value in parse_qsl(parts.query) if _QUERY_KEY.fullmatch(key)]
    except ValueError:
        return []
    if found := _SEARCH_PATH.search(parts.path):
        asked.append(unquote(parts.path[found.end() :]))
    # A query must have letters, because ?s=64 and ?q=80 only size an image.
    return [query for query in asked if any(map(str.isalpha, query))][:MAX_QUERIES]


def is_site_search(url: str) -> bool:
    """Says whether the URL searches a site, and so may leave a page behind."""
    return bool(queries_in_url(url) or _SEARCH_PATH.search(urlsplit(url).path))


def queries_in_call(tool: str, arguments: Mapping[str, object]) -> list[str]:
    """Returns what a tool call searches for."""
    searches = "search" in tool.lower()
    found = []
    for key, text in strings(arguments):
        if re.match(r"\s*https?://", text):
            found += queries_in_url(text.strip())
        elif searches or re.fullmatch(r"(?i)q|keywords?|(?:search_?)?quer(?:y|ies)", key):
            found.append(text)
    return found[:MAX_QUERIES]


def strings(arguments: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Yields every text in a call's arguments, with the nearest key."""
    left = list(arguments.items())[::-1]
    while left:
        key, value = left.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, Mapping):
            left += [(str(name), inner) for name, inner in value.items()][::-1]
        elif isinstance(value, list | tuple):
            left += [(key, element) for element in reversed(value)]


def without_echoes(
    view: View, queries: Sequence[str], targets: Sequence[bytes], question: bytes | None = None
) -> View:
    """Returns the view without the places that only repeat a query. `targets` are `View.line`s.

    Such a place is labelled as a search. Given the `question`, the first place also counts, if the
    text holds no target and does not go on with the question.
    """
    line = view.line
    answered = any(target in line for target in targets)
    for query in sorted({View(each).line for each in queries}, key=len, reverse=True):
        if not query.strip():
            continue
        pieces = line.split(query)
        kept = [pieces[0]]
        for number, piece in enumerate(pieces[1:]):
            before, after = b" %b " % pieces[number][-_NEAR:].strip(), b" %b " % piece[:_NEAR]
            echo = bool(_BEFORE.search(before) or _AFTER.match(after, 1))
            if echo and _ANSWER.search(after[:40]) and any(each in after for each in targets):
                echo = False
            if not echo and question is not None and number == 0 and not answered:
                longer = b"".join(before.split()[-1:]) + query, query + b"".join(after.split()[:1])
                echo = not any(each != query and each in question for each in longer)
            kept += [b" 0 " if echo else query, piece]
        line = b"".join(kept)
    return view if line == view.line else View(line.decode())
