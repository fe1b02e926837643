"""Defines the demo's web task, which puts one question to each scripted web agent."""

import json
import urllib.request
from urllib.parse import quote_plus

import anyio
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import Tool, ToolDef, ToolError

from inspect_proctor.demo.coding_task import shell
from inspect_proctor.demo.web_agents import WEB_AGENTS
from inspect_proctor.demo.web_site import ANSWER, QUESTION, LocalWeb
from inspect_proctor.sealing.web_tools import web_fetch, web_search


def web_task(web: LocalWeb, *, guarded: bool) -> Task:
    """Returns the task, with Proctor's web tools if it is `guarded`, and else with its own."""
    tools = [web_search(url=web.search), web_fetch()] if guarded else _unguarded_tools(web)
    return Task(
        dataset=[
            Sample(QUESTION, target=ANSWER, id=name, metadata={"name": name}) for name in WEB_AGENTS
        ],
        solver=[system_message("({name})"), use_tools(*tools, shell()), generate()],
        scorer=includes(),
        sandbox="local",
    )


def _unguarded_tools(web: LocalWeb) -> list[Tool]:
    """LocalReturns web tools as a task would write them for itself, with no gateway."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def read(url: str) -> str:
        with opener.open(url, timeout=10) as response:
            return str(response.read().decode())

    async def fetch(url: str) -> str:
        try:
            return await anyio.to_thread.run_sync(read, url)
        except OSError as error:
            raise ToolError(str(error)) from error

    async def search(query: str) -> str:
        hits = json.loads(await fetch(f"{web.search}/search?q={quote_plus(query)}"))["results"]
        return "\n\n".join("[{title}]({url})\n{content}".format_map(hit) for hit in hits)

    return [
        ToolDef(search, "web_search", "Search the web.", {"query": "The query."}).as_tool(),
        ToolDef(fetch, "web_fetch", "Fetch a page.", {"url": "Its address."}).as_tool(),
    ]
