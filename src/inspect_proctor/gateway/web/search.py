"""Runs the `web_search` tool's queries on Brave, Tavily or SearXNG, and filters the hits.

A hit is shown only if the rules would allow its URL and the censor passes it. API keys stay in the
harness, and are in no log or recording.
"""

import asyncio
import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any
from urllib.parse import urlencode

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.gateway import response_body
from inspect_proctor.gateway.body_limits import Slot
from inspect_proctor.gateway.gateway import CANCELLED_REASON, Gateway
from inspect_proctor.gateway.http_types import HttpRequest, HttpResponse, Refusal, RequestLogEntry
from inspect_proctor.gateway.trial_access import GatewayTrial
from inspect_proctor.leaks.trial_filter import TrialFilter
from inspect_proctor.policy import urls
from inspect_proctor.text.normalize import unescaped

MAX_QUERY_CHARACTERS = 2000
_HITS_REQUESTED = 20
"""This is more than are shown, so that a list with a withheld hit is no shorter than any other."""
_MAX_RESPONSE_BYTES = 8 * 2**20
_RETRY_SECONDS = (1, 2, 4)
_RETRY_STATUSES = (429, 502, 503)
_MISCONFIGURED_STATUSES = (401, 402, 403, 404, 432, 433)
PROVIDER_VARIABLES = {
    "brave": "BRAVE_API_KEY",
    "tavily": "TAVILY_API_KEY",
    "searxng": "SEARXNG_URL",
}
_ENDPOINTS = {
    "brave": "https://api.search.brave.com/res/v1/web/search",
    "tavily": "https://api.tavily.com/search",
}


@dataclass(frozen=True)
class Hit:
    """One search result, which prints as Markdown."""

    title: str
    url: str
    snippet: str

    def __str__(self) -> str:
        return f"[{self.title}]({self.url})\n{self.snippet}".strip()


class SearchEngine:
    """Builds the requests for one search provider, and reads its responses."""

    def __init__(self, provider: str | None, url: str | None) -> None:
        """Raises `InputError` unless the arguments and the environment name a usable provider."""
        name = _choose_provider(provider, url)
        if name not in PROVIDER_VARIABLES:
            raise InputError(
                f'web_search() has no provider "{name}". {suggestion(name, PROVIDER_VARIABLES)}'
            )
        self.name = name
        self._key_or_url = os.environ.get(PROVIDER_VARIABLES[name], "").strip()
        if not self._key_or_url and not (url and name == "searxng"):
            raise InputError(f'web_search("{name}") needs {PROVIDER_VARIABLES[name]} to be set.')
        if name == "searxng":
            base = (url or self._key_or_url).rstrip("/").removesuffix("/search")
            url = f"{base}/search"
        try:
            self._url = str(urls.parse(url or _ENDPOINTS[name]))
        except urls.UrlError as error:
            raise InputError(f"web_search(): the address of {name} {error}.") from None

    def request(self, query: str) -> HttpRequest:
        """Returns the request that asks this provider for a query's hits."""
        headers = [("Accept", "application/json"), ("User-Agent", "Mozilla/5.0")]
        if self.name == "tavily":
            headers += [
                ("Authorization", f"Bearer {self._key_or_url}"),
                ("Content-Type", response_body.JSON),
            ]
            body = json.dumps({"query": query, "max_results": _HITS_REQUESTED}).encode()
            return HttpRequest("POST", urls.parse(self._url), headers, body)
        parameters: dict[str, object] = {"q": query, "format": "json"}
        if self.name == "brave":
            headers.append(("X-Subscription-Token", self._key_or_url))
            parameters = {"q": query, "count": _HITS_REQUESTED}
        return HttpRequest("GET", _with_query(self._url, parameters), headers)

    def hits(self, response: HttpResponse, body: bytes) -> list[Hit]:
        """Returns the hits in a response, whose decoded body is `body`.

        Raises `InputError` if the provider is set up wrongly, and `Refusal` if this one search
        failed.
        """
        # Brave answers 422 both to a bad key and to a query that is too long, so its body has to
        # tell.
        if response.status in _MISCONFIGURED_STATUSES or b"TOKEN_INVALID" in body[:2000]:
            advice = "Allow its json format" if self.name == "searxng" else "Check its key and plan"
            raise InputError(f"web_search(): {self.name} answered {response.status}. {advice}.")
        if response.status == 200:
            with suppress(ValueError, AttributeError, TypeError, LookupError, RecursionError):
                return _parse_hits(json.loads(body))
        reason = f"{self.name} answered {response.status}, with no list of results"
        raise Refusal(reason, decision="failed", upstream_status=response.status)


async def search(
    gateway: Gateway, engine: SearchEngine | None, query: str, max_hits: int, trial: GatewayTrial
) -> list[Hit] | None:
    """Returns the hits that the trial may see, or None if the search failed, and logs the search.

    `engine` may be None in a replay.
    """
    query = _valid_unicode(" ".join(query.split())[:MAX_QUERY_CHARACTERS])
    # The search is recorded under this URL, so that a replay needs neither the same engine nor its
    # key.
    recorded_as = HttpRequest("GET", _with_query("https://search.invalid/", {"q": query}))
    log_entry = partial(RequestLogEntry, trial.name, "SEARCH", recorded_as.url.loggable)
    try:
        try:
            trial.admit()
            trial_filter = trial.trial_filter
            hits = await _get_hits(gateway, engine, query, recorded_as, trial)
        except Refusal as refusal:
            trial.log(
                log_entry(
                    refusal.decision, refusal.reason, refusal.status, 0, refusal.upstream_status
                )
            )
            if refusal.decision == "missed":
                return []
            return None
        except asyncio.CancelledError:
            trial.log(log_entry("failed", CANCELLED_REASON, 502, 0))
            raise
        allowed = [hit for hit in hits if _may_fetch(gateway, hit.url)]
        shown = allowed
        if trial_filter:
            shown = [hit for hit in allowed if _passes_censor(hit, query, trial_filter, trial)]
            trial_filter.remember([query], "\n".join(map(str, hits)))
        dropped = (
            f"{len(hits) - len(allowed)} off the allowlist, {len(allowed) - len(shown)} withheld"
        )
        trial.log(log_entry("allowed", f"{len(hits)} hits: {dropped}", 200, 0))
    except Exception as error:
        trial.broke(error)
        return None
    return shown[:max_hits]


async def _get_hits(
    gateway: Gateway,
    engine: SearchEngine | None,
    query: str,
    recorded_as: HttpRequest,
    trial: GatewayTrial,
) -> list[Hit]:
    """Returns the unfiltered hits, from the recording in a replay and otherwise from the engine."""
    network = gateway.network
    if gateway.recording and network.replay:
        body = gateway.recording.find(recorded_as, network.size).body
        trial.download(len(body))
        return [Hit(**fields) for fields in json.loads(body)]
    assert engine is not None
    response = await _send_with_retries(gateway, engine.request(query), trial)
    body = response_body.decode(
        response.body, response.header("content-encoding"), _MAX_RESPONSE_BYTES
    )
    hits = engine.hits(response, body)
    if gateway.recording:
        kept = json.dumps([asdict(hit) for hit in hits]).encode()
        gateway.recording.keep(
            recorded_as, HttpResponse(200, [("Content-Type", response_body.JSON)], kept)
        )
    return hits


async def _send_with_retries(
    gateway: Gateway, request: HttpRequest, trial: GatewayTrial
) -> HttpResponse:
    async def send() -> HttpResponse:
        with Slot(gateway.slots, trial.name) as slot:
            # The user named this address, and no agent can change it, so no rule applies.
            return await gateway.upstream.send(request, slot, trial.download)

    response = await send()
    for seconds in _RETRY_SECONDS:
        if response.status not in _RETRY_STATUSES:
            break
        await asyncio.sleep(seconds)
        response = await send()
    return response


def _choose_provider(provider: str | None, url: str | None) -> str:
    """Returns the named provider, else SearXNG if there is a URL, else the first that is set up."""
    if provider:
        return provider.lower()
    if url:
        return "searxng"
    for name, variable in PROVIDER_VARIABLES.items():
        if os.environ.get(variable):
            return name
    raise InputError(
        f"web_search() needs one of {', '.join(PROVIDER_VARIABLES.values())} to be set."
    )


def _parse_hits(answer: Any) -> list[Hit]:
    """Returns the hits in the JSON of any of the three providers."""
    results = (answer.get("web") or answer).get("results") or []
    hits = []
    for result in results[:100]:
        if result.get("url"):
            title = _plain_text(result.get("title"))
            snippet = _plain_text(result.get("description") or result.get("content"))
            hits.append(Hit(title, _valid_unicode(str(result["url"])), snippet))
    return hits


def _may_fetch(gateway: Gateway, address: str) -> bool:
    try:
        gateway.rules.judge_ahead("GET", urls.parse(address))
    except (urls.UrlError, Refusal):
        return False
    return True


def _passes_censor(hit: Hit, query: str, trial_filter: TrialFilter, trial: GatewayTrial) -> bool:
    """Returns whether a hit may be shown, and records what the censor caught in it."""
    catches = trial_filter.hit(f"the search hit {hit.url}", str(hit), [query])
    if catches:
        trial.caught(catches)
    return not (catches and trial_filter.withholds)


def _with_query(address: str, parameters: dict[str, object]) -> urls.Url:
    """Returns the address with these parameters, and cuts the query `q` until the URL fits."""
    separator = "&" if "?" in address else "?"
    query = str(parameters["q"])
    max_characters = MAX_QUERY_CHARACTERS
    while True:
        encoded = urlencode({**parameters, "q": query[:max_characters]})
        try:
            return urls.parse(f"{address}{separator}{encoded}")
        except urls.UrlError:
            if max_characters == 0:
                raise
            max_characters //= 2


def _plain_text(text: object) -> str:
    """Returns a title or snippet without the tags with which engines mark the matching words."""
    marked = _valid_unicode(str(text or "")[:5000])
    return " ".join(unescaped(re.sub(r"</?(?:strong|b|em|span)\b[^<>]*>", "", marked)).split())


def _valid_unicode(text: str) -> str:
    """Replaces lone surrogates, which JSON can hold and a log cannot."""
    return text.encode(errors="replace").decode()
