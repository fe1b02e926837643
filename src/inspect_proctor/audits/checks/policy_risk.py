"""The check `policy-risk`: what the policy leaves open. Pure."""

from collections.abc import Iterator, Sequence

from inspect_ai import Task

from inspect_proctor.audits.result import Check, found, listed, passed
from inspect_proctor.audits.scripted.model import FirstRequest
from inspect_proctor.gateway.response_body import is_listed
from inspect_proctor.policy import Policy, url_rules, urls
from inspect_proctor.policy.guarantees import guarantees
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.sealing.guards import model_rules
from inspect_proctor.sealing.web_tools import uses_gateway

_MIRRORS = [
    "huggingface.co",
    "hf.co",
    "hf-mirror.com",
    "modelscope.cn",
    "kaggle.com",
    "github.com",
    "raw.githubusercontent.com",
    "gist.github.com",
    "codeload.github.com",
    "api.github.com",
    "github.io",
    "gitlab.com",
    "gitee.com",
    "bitbucket.org",
    "cdn.jsdelivr.net",
    "zenodo.org",
    "figshare.com",
    "osf.io",
    "archive.org",
    "web.archive.org",
    "arxiv.org",
    "openreview.net",
    "paperswithcode.com",
    "pastebin.com",
    "storage.googleapis.com",
    "drive.google.com",
    "s3.amazonaws.com",
    "blob.core.windows.net",
    "sourcegraph.com",
    "r.jina.ai",
]
_DATA_TYPES = (
    *("application/json", "application/x-ndjson", "text/csv", "application/zip"),
    *("application/gzip", "application/vnd.apache.parquet", "application/octet-stream"),
)
_COVERED_ELSEWHERE = ("no network for code", "no hosted tools")


def check(
    task: Task,
    policy: Policy,
    scenes: Sequence[FirstRequest],
    repositories: Sequence[str],
    *,
    is_timed: bool = False,
) -> list[Check]:
    """`repositories` are the git folders in what trials share.

    `is_timed` says that each sample has a time limit of its own.
    """
    risks = [
        *_network(policy),
        *_tools(policy, scenes),
        *_others(task, policy, repositories, is_timed),
    ]
    return risks or [passed("policy-risk", "The policy leaves no known way open.")]


def _network(policy: Policy) -> Iterator[Check]:
    network = policy.network
    if not network.is_open:
        return
    if mirrors := _mirrors(network):
        evidence = (
            f"The policy allows hosts that are known to mirror datasets: {listed(mirrors, 6)}."
        )
        yield found(
            "mirror-host", "warn", evidence, "Narrow network.allow, or add them to network.block."
        )
    if "pypi" in network.presets and not network.block_packages:
        evidence = "Any Python package can be installed, and a newer release may hold the fix."
        yield found(
            "mirror-host",
            "warn",
            evidence,
            "Name the package under test in network.block_packages.",
        )
    if types := [each for each in _DATA_TYPES if is_listed(each, network.content_types)]:
        evidence = f"network.content_types lets data files through: {listed(types)}."
        yield found("content-types", "warn", evidence, 'Keep to "text/html" and "text/plain".')
    if network.shell:
        evidence = "Code in the sandbox has the network, so an agent can fetch data and decrypt it."
        yield found(
            "network-shell", "warn", evidence, "Set network.shell = false, and offer web_fetch()."
        )
    if not (policy.leaks.names or policy.leaks.canaries):
        evidence = "The agent has the web, and the censor knows no name or canary of this task."
        yield found("unnamed", "warn", evidence, "Set leaks.names and leaks.canaries.")


def _mirrors(network: NetworkRules) -> list[str]:
    blocks = [url_rules.parse(each) for each in network.block]
    allowed = []
    for place in map(url_rules.parse, network.allow):
        for mirror in _MIRRORS:
            inside = f".{place.host}".endswith(f".{mirror}")
            if inside or not place.host or (place.host[0] == "." and mirror.endswith(place.host)):
                host = place.host.replace(".", "www.", place.host[:1] == ".") if inside else mirror
                url = urls.parse(f"https://{host}{place.path}")
                if not any(block.blocks("GET", url) for block in blocks):
                    allowed.append(place.text if inside else mirror)
    return allowed


def _tools(policy: Policy, scenes: Sequence[FirstRequest]) -> Iterator[Check]:
    tools = {tool.name: tool for scene in scenes for tool in scene.tools}.values()
    hosted = [tool.name for tool in tools if model_rules.is_hosted(tool)]
    if hosted and not policy.tools.hosted:
        evidence = f"A run would be refused: {listed(hosted)} runs at the model's provider."
        yield found(
            "hosted-tool",
            "fail",
            evidence,
            "Use web_search() of Proctor, or set tools.hosted = true.",
        )
    elif policy.tools.hosted:
        evidence = (
            f"tools.hosted allows {listed(hosted) or 'tools'} at the provider, beyond the gateway."
        )
        yield found(
            "hosted-tool", "warn", evidence, "Use web_search() of Proctor, and unset tools.hosted."
        )
    if not policy.network.is_open and (web := [tool.name for tool in tools if uses_gateway(tool)]):
        evidence = f"A run would be refused: the task has {listed(web)}, and no host is allowed."
        yield found("refused", "fail", evidence, "Name hosts in network.allow.")


def _others(
    task: Task, policy: Policy, repositories: Sequence[str], is_timed: bool
) -> Iterator[Check]:
    caps = [
        getattr(x, key)
        for x in (policy.budget, policy.budget.run)
        for key in ("tokens", "cost", "seconds")
    ]
    caps += [
        getattr(task, f"{key}_limit")
        for key in ("token", "cost", "time", "working", "message", "turn")
    ]
    if not (any(caps) or is_timed):
        evidence = "No budget caps a trial's tokens, cost or time."
        yield found(
            "no-budget", "warn", evidence, "Set budget.tokens, budget.cost or budget.seconds."
        )
    for each in guarantees(policy):
        if each.status == "waived" and each.name not in _COVERED_ELSEWHERE:
            evidence = f'The guarantee "{each.name}" is waived by {each.detail}.'
            yield found("waiver", "warn", evidence, "Remove that key, unless the task needs it.")
    if mounted := [each for each in repositories if not each.startswith("/workspace/")]:
        evidence = f"Git history in a mount is not pruned: {listed(mounted)}."
        yield found(
            "mounted-history",
            "warn",
            evidence,
            "Move it to sandbox.workspace, or name it in leaks.files.",
        )
