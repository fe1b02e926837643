"""Decides what an agent's call to a model may not ask for. Nothing here needs a trial."""

import re

from inspect_ai.hooks import BeforeModelGenerate
from inspect_ai.model import GenerateConfig
from inspect_ai.tool import ToolInfo, internal_tool_type

CACHE_REFUSAL = (
    "The agent's model calls are cached, so epochs and reruns would repeat one reply. "
    "Turn the cache off, or allow it with model.cache = true in the policy."
)

_SEARCH_PROVIDERS_RUN_BY_INSPECT = {"tavily", "google", "exa"}
_SEARCHING_MODELS = re.compile(
    r"^perplexity/|/perplexity/|:online$|-search-(?:preview|api)|deep-research|^groq/.*compound"
)
_SEARCHING_OPTIONS = {"tools", "web_search_options", "search_parameters", "mcp_servers", "plugins"}


def hosted_refusal(what: str) -> str:
    """Returns the message that refuses something which runs at the model's provider."""
    return (
        f"{what} runs at the model's provider, where no sandbox or rule reaches. "
        "Remove it, or allow it with tools.hosted = true in the policy."
    )


def is_remote_server(tool: ToolInfo) -> bool:
    """Returns whether a tool stands for an MCP server that the model's provider connects to."""
    return tool.name.startswith("mcp_server_") and tool.options is not None


def is_hosted(tool: ToolInfo) -> bool:
    """Returns whether a tool runs at the model's provider."""
    options = tool.options or {}
    match internal_tool_type(tool):
        case None:
            return is_remote_server(tool)
        case "web_search":
            providers = {key for key in options if not key.startswith("_")}
            return bool(providers - _SEARCH_PROVIDERS_RUN_BY_INSPECT)
        case "code_execution":
            return bool(set(options.get("providers", ())) - {"python"})
        case _:
            return True


def refusal(request: BeforeModelGenerate, *, allow_cache: bool, allow_hosted: bool) -> str | None:
    """Returns why the call may not be made, or None if it may."""
    model = request.model_name
    if model == "none/none":
        return "The task calls a model, and none was named. Name one with --model."
    if request.cache is not None and not allow_cache:
        return CACHE_REFUSAL
    if allow_hosted:
        return None
    for tool in request.tools:
        if is_hosted(tool):
            return hosted_refusal(f'The tool "{tool.name}"')
    for key in request.config.extra_body or ():
        if key in _SEARCHING_OPTIONS:
            return hosted_refusal(f'extra_body "{key}"')
    if _SEARCHING_MODELS.search(model):
        return hosted_refusal(f"The web search built into {model}")
    return None


def ask_for_reasoning(model: str, config: GenerateConfig) -> None:
    """Asks to see the reasoning, without changing how much the model does.

    OpenAI refuses the whole call where an account may not see it, so Inspect's provider finds out
    first, and asks by itself as long as the setting is left alone.
    """
    if config.reasoning_summary is None and not model.startswith("openai/"):
        config.reasoning_summary = "auto"
