"""Web search through Brave, Tavily or SearXNG. Keys stay in the harness, and out of records."""

import asyncio
import json
import os
import re
from dataclasses import asdict, dataclass
from urllib.parse import urlencode

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.gateway import content
from inspect_proctor.gateway.gateway import CUT_SHORT, Gateway
from inspect_proctor.gateway.messages import Entry, Refusal, Request, Response
from inspect_proctor.gateway.slots import Slot
from inspect_proctor.gateway.visitor import Visitor
from inspect_proctor.leaks.normal import unescaped
from inspect_proctor.leaks.screen import Screen
from inspect_proctor.policy import urls

MAX_QUERY = 2000
_ASKED_FOR = 20
"""More than are shown, so that a list with a hit withheld is no shorter than any other."""
_MAX_ANSWER = 8 * 2**20
_RETRY_SECONDS = (1, 2, 4)
VARIABLES = {"brave": "BRAVE_API_KEY", "tavily": "TAVILY_API_KEY", "searxng": "SEARXNG_URL"}
_ENDPOINTS = {
    "brave": "https://api.search.brave.com/res/v1/web/search",
    "tavily": "https://api.tavily.com/search",
}


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str

    def __str__(self) -> str:
        return f"[{self.title}]({self.url})\n{self.snippet}".strip()


class Engine:
    def __init__(self, provider: str | None, url: str | None) -> None:
        """Raises `InputError` unless the arguments and the environment name a usable one."""
        configured = [name for name, variable in VARIABLES.items() if os.environ.get(variable)]
        name = provider.lower() if provider else "searxng" if url else next(iter(configured), "")
        if not name:
            raise InputError(
                f"web_search() needs one of {', '.join(VARIABLES.values())} to be set."
            )
        if name not in VARIABLES:
            raise InputError(f'web_search() knows no "{name}". {suggestion(name, VARIABLES)}')
        self.name = name
        self._setting = os.environ.get(VARIABLES[name], "").strip()
        if not self._setting and not (url and name == "searxng"):
            raise InputError(f'web_search("{name}") needs {VARIABLES[name]} to be set.')
        if name == "searxng":
            url = f"{(url or self._setting).rstrip('/').removesuffix('/search')}/search"
        try:
            self._url = str(urls.parse(url or _ENDPOINTS[name]))
        except urls.UrlError as error:
            raise InputError(f"web_search(): the address of {name} {error}.") from None

    def request(self, query: str) -> Request:
        headers = [("Accept", "application/json"), ("User-Agent", "Mozilla/5.0")]
        if self.name == "tavily":
            headers += [
                ("Authorization", f"Bearer {self._setting}"),
                ("Content-Type", content.JSON),
            ]
            body = json.dumps({"query": query, "max_results": _ASKED_FOR}).encode()
            return Request("POST", urls.parse(self._url), headers, body)
        asked: dict[str, object] = {"q": query, "format": "json"}
        if self.name == "brave":
            headers.append(("X-Subscription-Token", self._setting))
            asked = {"q": query, "count": _ASKED_FOR}
        return Request("GET", _with_query(self._url, asked), headers)

    def hits(self, response: Response, body: bytes) -> list[Hit]:
        # Brave answers 422 to a bad key, and to a query that is too long.
        if response.status in (401, 402, 403, 404, 432, 433) or b"TOKEN_INVALID" in body[:2000]:
            advice = "Allow its json format" if self.name == "searxng" else "Check its key and plan"
            raise InputError(f"web_search(): {self.name} answered {response.status}. {advice}.")
        try:
            if response.status != 200:
                raise ValueError
            answer = json.loads(body)
            results = (answer.get("web") or answer).get("results") or []
            return [
                Hit(
                    _plain(each.get("title")),
                    _valid(str(each["url"])),
                    _plain(each.get("description") or each.get("content")),
                )
                for each in results[:100]
                if each.get("url")
            ]
        except (ValueError, AttributeError, TypeError, LookupError, RecursionError):
            reason = f"{self.name} answered {response.status}, with no list of results"
            raise Refusal(reason, decision="failed") from None


async def search(
    gateway: Gateway, engine: Engine | None, query: str, most: int, visitor: Visitor
) -> list[Hit] | None:
    """The hits that the visitor may see, or None if the search failed. A replay needs no engine."""
    query = _valid(" ".join(query.split())[:MAX_QUERY])
    # Recorded under this name, so that a replay needs neither the same engine nor its key.
    neutral = Request("GET", _with_query("https://search.invalid/", {"q": query}))
    line = visitor.name, "SEARCH", neutral.url.loggable
    try:
        try:
            visitor.admit()
            screen = visitor.screen
            hits = await _hits(gateway, engine, query, neutral, visitor)
        except Refusal as refusal:
            visitor.log(Entry(*line, refusal.decision, refusal.reason, refusal.status, 0))
            return [] if refusal.decision == "missed" else None
        except asyncio.CancelledError:
            visitor.log(Entry(*line, "failed", CUT_SHORT, 502, 0))
            raise
        allowed = [hit for hit in hits if _may_fetch(gateway, hit.url)]
        shown = [hit for hit in allowed if not screen or _passes(hit, query, screen, visitor)]
        if screen:
            screen.remember([query], "\n".join(map(str, hits)))
        dropped = (
            f"{len(hits) - len(allowed)} off the allowlist, {len(allowed) - len(shown)} withheld"
        )
        visitor.log(Entry(*line, "allowed", f"{len(hits)} hits: {dropped}", 200, 0))
    except Exception as error:
        visitor.broke(error)
        return None
    return shown[:most]


async def _hits(
    gateway: Gateway, engine: Engine | None, query: str, neutral: Request, visitor: Visitor
) -> list[Hit]:
    network = gateway.network
    if gateway.recording and network.replay:
        body = gateway.recording.find(neutral, network.size).body
        visitor.download(len(body))
        return [Hit(**each) for each in json.loads(body)]
    assert engine is not None
    request = engine.request(query)
    for pause in (*_RETRY_SECONDS, None):
        with Slot(gateway.slots, visitor.name) as slot:
            # The user named this address, and no agent can change it, so no rule is asked.
            response = await gateway.upstream.send(request, slot, visitor.download)
        if pause is None or response.status not in (429, 502, 503):
            break
        await asyncio.sleep(pause)
    body = content.decode(response.body, response.header("content-encoding"), _MAX_ANSWER)
    hits = engine.hits(response, body)
    if gateway.recording:
        kept = json.dumps([asdict(hit) for hit in hits]).encode()
        gateway.recording.keep(neutral, Response(200, [("Content-Type", content.JSON)], kept))
    return hits


def _may_fetch(gateway: Gateway, address: str) -> bool:
    try:
        gateway.rules.judge_ahead("GET", urls.parse(address))
    except (urls.UrlError, Refusal):
        return False
    return True


def _passes(hit: Hit, query: str, screen: Screen, visitor: Visitor) -> bool:
    catches = screen.hit(f"the search hit {hit.url}", str(hit), [query])
    if catches:
        visitor.caught(catches)
    return not (catches and screen.withholds)


def _with_query(address: str, values: dict[str, object]) -> urls.Url:
    try:
        return urls.parse(f"{address}{'&' if '?' in address else '?'}{urlencode(values)}")
    except urls.UrlError:
        return _with_query(address, {**values, "q": str(values["q"])[: MAX_QUERY // 2]})


def _plain(text: object) -> str:
    """Engines mark the words that matched with tags."""
    marked = _valid(str(text or "")[:5000])
    return " ".join(unescaped(re.sub(r"</?(?:strong|b|em|span)\b[^<>]*>", "", marked)).split())


def _valid(text: str) -> str:
    """JSON can hold half a character, and a log cannot."""
    return text.encode(errors="replace").decode()
