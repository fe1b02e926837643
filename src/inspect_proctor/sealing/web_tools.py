"""Defines `web_fetch` and `web_search`, two Inspect tools that reach the web by the gateway.

The docstring of each `execute` is what the model is told about the tool.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from inspect_ai.tool import Tool, ToolDef, ToolError, ToolInfo, tool

from inspect_proctor.errors import InputError
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.sealing.active_trial import current_trial
from inspect_proctor.sealing.caller import is_grader_calling
from inspect_proctor.sealing.guards.network import GatewayClient
from inspect_proctor.sealing.guards.result_messages import NO_RESULTS, request_failed
from inspect_proctor.sealing.guards.tool_approver import judge_running_call
from inspect_proctor.sealing.trial_state import LIMIT_REACHED

if TYPE_CHECKING:
    from inspect_proctor.gateway.gateway import Gateway
    from inspect_proctor.gateway.web.search import SearchEngine

PAGE_BYTES = 15_000
"""This is under Inspect's default limit on a tool's output, which would cut the middle out."""

_GATEWAY_OPTION = "through_gateway"
"""The two tools carry this among their options, which is how a hook knows them in a request."""
_NO_NETWORK = (
    "The task has the tool {}(), and the policy allows no host. Name some in network.allow, "
    'or allow every public one with network.allow = ["*"].'
)


@tool
def web_fetch() -> Tool:
    """Fetches a page as readable text, under the policy of the sealed task that it runs in."""

    async def execute(url: str, page: int = 1) -> str:
        """Fetch a web page and return its text.

        Args:
            url: The address of the page.
            page: Which part of a long page to return, from 1.
        """
        from inspect_proctor.gateway.web.fetch import read

        with _using_gateway("web_fetch") as (gateway, client):
            has_scheme = re.match(r"\s*[a-zA-Z][\w+.-]*:(?!\d)", url)
            if not has_scheme:
                url = f"https://{url.strip()}"
            text_or_status = await read(gateway, url, client)
        if isinstance(text_or_status, int):
            raise ToolError(request_failed(text_or_status))
        return _part_of_page(text_or_status, page)

    return ToolDef(
        execute, name="web_fetch", parallel=True, options={_GATEWAY_OPTION: {}}
    ).as_tool()


@tool
def web_search(provider: str | None = None, *, url: str | None = None, results: int = 8) -> Tool:
    """Searches the web, under the policy of the sealed task that it runs in.

    Args:
        provider: "brave", "tavily" or "searxng". By default, the first for which BRAVE_API_KEY,
            TAVILY_API_KEY or SEARXNG_URL is set.
        url: A SearXNG server, or another address for the provider's API.
        results: The most hits to show, up to 20.
    """
    if not isinstance(results, int) or not 1 <= results <= 20:
        raise InputError(f"web_search(): results should be from 1 to 20, and is {results!r}.")

    async def execute(query: str) -> str:
        """Search the web.

        Args:
            query: What to search for.
        """
        from inspect_proctor.gateway.web.search import search

        if not query.strip():
            raise ToolError("The query is empty.")
        with _using_gateway("web_search") as (gateway, client):
            engine = _search_engine(gateway.network, provider, url)
            hits = await search(gateway, engine, query, results, client)
        if hits is None:
            raise ToolError("The search service is not available. Try again.")
        return "\n\n".join(f"{rank}. {hit}" for rank, hit in enumerate(hits, 1)) or NO_RESULTS

    options: dict[str, object] = {_GATEWAY_OPTION: {"provider": provider, "url": url}}
    return ToolDef(execute, name="web_search", parallel=True, options=options).as_tool()


def uses_gateway(offered: ToolInfo) -> bool:
    """Returns whether a tool is one of the two in this file."""
    return _GATEWAY_OPTION in (offered.options or {})


def check_offered(tools: Sequence[ToolInfo], network: NetworkRules) -> None:
    """Raises `InputError`, before the model is called, if one of these tools could not work."""
    for offered in filter(uses_gateway, tools):
        if not network.is_open:
            raise InputError(_NO_NETWORK.format(offered.name))
        settings = (offered.options or {})[_GATEWAY_OPTION]
        if settings:
            _search_engine(network, settings["provider"], settings["url"])


def _search_engine(
    network: NetworkRules, provider: str | None, url: str | None
) -> "SearchEngine | None":
    """Returns the engine, or None for a replay. Raises `InputError` if it is not set up."""
    from inspect_proctor.gateway.web.search import SearchEngine

    return None if network.replay else SearchEngine(provider, url)


@contextmanager
def _using_gateway(name: str) -> Iterator[tuple["Gateway", GatewayClient]]:
    """Yields the gateway, and a client for this call. Raises `ToolError` if the trial stops."""
    trial = current_trial.get()
    if trial is None:
        raise InputError(f"{name}() works only in a sealed task. Use `proctor run`, or seal().")
    judge_running_call(trial)
    gateway, by_grader = trial.run.gateway, is_grader_calling()
    if gateway is None:
        trial.state.fail_run(InputError(_NO_NETWORK.format(name)))
        raise ToolError(LIMIT_REACHED)
    trial.review_new_turns()
    call = trial.turns.running_call()
    if call and call.tool == name:
        call.passed_gateway = True
    finished = False
    with trial.guarding("gateway"):
        yield gateway, GatewayClient(trial.network, is_grader=lambda: by_grader, call=call)
        finished = True
    trial.network.write_log()
    if not finished or (trial.state.is_stopped() and not by_grader):
        raise ToolError(LIMIT_REACHED)


def _part_of_page(text: str, page: int) -> str:
    """Returns one part of a long text, with a note on how to get the next."""
    data = text.encode(errors="replace")
    parts = _split(data)
    if not 1 <= page <= len(parts):
        raise ToolError(f"There is no part {page}. The page has {len(parts)}.")
    shown = data[parts[page - 1]].decode()
    if len(parts) == 1:
        return shown
    more = f" Ask for page={page + 1} to go on." if page < len(parts) else ""
    return f"{shown}\n\n[Part {page} of {len(parts)}.{more}]"


def _split(data: bytes) -> list[slice]:
    """Cuts UTF-8 into parts of at most `PAGE_BYTES`, at the end of a line where one is near."""
    parts = []
    start = 0
    while len(data) - start > PAGE_BYTES:
        end = start + PAGE_BYTES
        newline = data.rfind(b"\n", end - PAGE_BYTES // 4, end)
        if newline > 0:
            end = newline + 1
        while data[end] & 0xC0 == 0x80:  # This byte is in the middle of a character.
            end -= 1
        parts.append(slice(start, end))
        start = end
    parts.append(slice(start, None))
    return parts
