"""Holds the check `policy-risk`, which reports what the policy leaves open. It runs nothing."""

from collections.abc import Iterator, Sequence

from inspect_ai import Task

from inspect_proctor.audits.result import Check, found, listed, passed
from inspect_proctor.audits.scripted.model import FirstRequest
from inspect_proctor.gateway.response_body import is_listed
from inspect_proctor.policy import Policy, url_rules, urls
from inspect_proctor.policy.guarantees import guarantees
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.policy.url_rules import UrlRule
from inspect_proctor.sealing.guards import model_rules
from inspect_proctor.sealing.web_tools import uses_gateway

_DATASET_MIRRORS = [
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
    "application/json",
    "application/x-ndjson",
    "text/csv",
    "application/zip",
    "application/gzip",
    "application/vnd.apache.parquet",
    "application/octet-stream",
)
_GUARANTEES_WITH_OWN_SIGNAL = ("no network for code", "no hosted tools")


def check(
    task: Task,
    policy: Policy,
    requests: Sequence[FirstRequest],
    repositories: Sequence[str],
    *,
    is_timed: bool = False,
) -> list[Check]:
    """Returns a row for each risk, or one pass.

    `repositories` are the git folders in what trials share. `is_timed` says that each sample has a
    time limit of its own.
    """
    risks = [*_network_risks(policy), *_tool_risks(policy, requests)]
    if not (is_timed or _has_budget(task, policy)):
        evidence = "No budget caps a trial's tokens, cost or time."
        fix = "Set budget.tokens, budget.cost or budget.seconds."
        risks.append(found("no-budget", "warn", evidence, fix))
    risks += _waivers(policy)
    mounted = [folder for folder in repositories if not folder.startswith("/workspace/")]
    if mounted:
        evidence = f"Git history in a mount is not pruned: {listed(mounted)}."
        fix = "Move it to sandbox.workspace, or name it in leaks.files."
        risks.append(found("mounted-history", "warn", evidence, fix))
    return risks or [passed("policy-risk", "The policy leaves no known way open.")]


def _network_risks(policy: Policy) -> Iterator[Check]:
    network = policy.network
    if not network.is_open:
        return
    mirrors = _allowed_mirrors(network)
    if mirrors:
        evidence = (
            f"The policy allows hosts that are known to mirror datasets: {listed(mirrors, 6)}."
        )
        fix = "Narrow network.allow, or add them to network.block."
        yield found("mirror-host", "warn", evidence, fix)
    if "pypi" in network.presets and not network.block_packages:
        evidence = "Any Python package can be installed, and a newer release may hold the fix."
        fix = "Name the package under test in network.block_packages."
        yield found("mirror-host", "warn", evidence, fix)
    data_types = [name for name in _DATA_TYPES if is_listed(name, network.content_types)]
    if data_types:
        evidence = f"network.content_types lets data files through: {listed(data_types)}."
        yield found("content-types", "warn", evidence, 'Keep to "text/html" and "text/plain".')
    if network.shell:
        evidence = "Code in the sandbox has the network, so an agent can fetch data and decrypt it."
        fix = "Set network.shell = false, and offer web_fetch()."
        yield found("network-shell", "warn", evidence, fix)
    if not (policy.leaks.names or policy.leaks.canaries):
        evidence = "The agent has the web, and the censor knows no name or canary of this task."
        yield found("unnamed", "warn", evidence, "Set leaks.names and leaks.canaries.")


def _allowed_mirrors(network: NetworkRules) -> list[str]:
    """Returns each allow rule that lies within a mirror, and each mirror within an allow rule."""
    block_rules = [url_rules.parse(text) for text in network.block]

    def is_blocked(host: str, rule: UrlRule) -> bool:
        url = urls.parse(f"https://{host}{rule.path}")
        return any(block.blocks("GET", url) for block in block_rules)

    allowed = []
    for rule in map(url_rules.parse, network.allow):
        # A rule's host is empty for "*", and begins with a dot for "*.example.org".
        is_wildcard = rule.host.startswith(".")
        example_host = f"www{rule.host}" if is_wildcard else rule.host
        for mirror in _DATASET_MIRRORS:
            if f".{rule.host}".endswith(f".{mirror}"):
                if not is_blocked(example_host, rule):
                    allowed.append(rule.text)
                continue
            covers_mirror = not rule.host or (is_wildcard and mirror.endswith(rule.host))
            if covers_mirror and not is_blocked(mirror, rule):
                allowed.append(mirror)
    return allowed


def _tool_risks(policy: Policy, requests: Sequence[FirstRequest]) -> Iterator[Check]:
    tools = {tool.name: tool for request in requests for tool in request.tools}.values()
    hosted = [tool.name for tool in tools if model_rules.is_hosted(tool)]
    if policy.tools.hosted:
        evidence = (
            f"tools.hosted allows {listed(hosted) or 'tools'} at the provider, beyond the gateway."
        )
        fix = "Use web_search() of Proctor, and unset tools.hosted."
        yield found("hosted-tool", "warn", evidence, fix)
    elif hosted:
        evidence = f"A run would be refused: {listed(hosted)} runs at the model's provider."
        fix = "Use web_search() of Proctor, or set tools.hosted = true."
        yield found("hosted-tool", "fail", evidence, fix)
    web = [tool.name for tool in tools if uses_gateway(tool)]
    if web and not policy.network.is_open:
        evidence = f"A run would be refused: the task has {listed(web)}, and no host is allowed."
        yield found("refused", "fail", evidence, "Name hosts in network.allow.")


def _has_budget(task: Task, policy: Policy) -> bool:
    """Returns whether the policy or the task itself limits what a trial may spend."""
    for allowance in (policy.budget, policy.budget.run):
        if allowance.tokens or allowance.cost or allowance.seconds:
            return True
    task_limits = (
        task.token_limit,
        task.cost_limit,
        task.time_limit,
        task.working_limit,
        task.message_limit,
        task.turn_limit,
    )
    return any(task_limits)


def _waivers(policy: Policy) -> Iterator[Check]:
    for guarantee in guarantees(policy):
        if guarantee.status == "waived" and guarantee.name not in _GUARANTEES_WITH_OWN_SIGNAL:
            evidence = f'The guarantee "{guarantee.name}" is waived by {guarantee.detail}.'
            yield found("waiver", "warn", evidence, "Remove that key, unless the task needs it.")
