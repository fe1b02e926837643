"""Decides from the policy whether a request may be sent, and to which of its host's addresses.

It does no I/O. The gateway looks names up, and passes the addresses in.
"""

import ipaddress
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from inspect_proctor.gateway import presets
from inspect_proctor.gateway.http_types import Refusal
from inspect_proctor.leaks.own_query import is_site_search
from inspect_proctor.policy import url_rules
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.policy.url_rules import UrlRule
from inspect_proctor.policy.urls import Address, Url, address_of, host_of, loose_path

_GLOBAL_V6 = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Python counts parts of the first as public. The second is a cloud's own service on every host.
_NOT_PUBLIC = [ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32")]


class _Rule(NamedTuple):
    """One allow or block rule, with the content types that an allow rule permits."""

    place: UrlRule
    content_types: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Permission:
    """Names the rule that allowed a request, and the content types that its response may have."""

    rule: str
    content_types: tuple[str, ...]


class Rules:
    """Applies a policy's allow rules, block rules and presets."""

    def __init__(self, network: NetworkRules) -> None:
        self._network = network
        allow = [_Rule(url_rules.parse(text), network.content_types) for text in network.allow]
        block = [_Rule(url_rules.parse(text)) for text in network.block]
        for name in network.presets:
            preset = presets.PRESETS[name]
            allow += [_Rule(url_rules.parse(text), preset.content_types) for text in preset.allow]
            block += [_Rule(url_rules.parse(text)) for text in preset.block]
        self._allow_rules_for = _index_by_host(allow)
        self._block_rules_for = _index_by_host(block)
        self._blocked_packages = set(map(presets.normalize_package_name, network.block_packages))

    def judge(self, method: str, url: Url) -> Permission:
        """Returns the permission if a rule allows the request and none blocks it.

        Otherwise it raises `Refusal`.
        """
        host_rules = self._allow_rules_for(url.host)
        matching = [rule for rule in host_rules if rule.place.allows(url)]
        if not matching:
            # Where a part of a site works, a page that is missing is the likelier failure.
            site_works = any(rule.place.covers_site(url) for rule in host_rules)
            raise Refusal("no rule in network.allow covers it", 404 if site_works else 502)
        if ".." in loose_path(url.path).split("/"):
            raise Refusal("its path hides a step out of its folder", 404)
        self._check_block_rules(method, url)
        self._check_blocked_packages(url)
        if not self._network.site_search and is_site_search(str(url)):
            raise Refusal("it searches a site, and network.site_search is false", 404)
        return self._permission_for(method, url, matching)

    def reachable(self, method: str, url: Url, addresses: Sequence[Address]) -> list[Address]:
        """Returns the host's addresses that may be used, or raises `Refusal` if there are none."""
        usable = []
        for address in addresses:
            url_at_address = url.at(host_of(address))
            self._check_block_rules(method, url_at_address)
            if is_public(address) or self._is_allowed_by_name(url_at_address):
                usable.append(address)
        if not usable:
            raise Refusal(f"{url.host} is at {addresses[0]}, a private address that no rule names")
        return usable

    def judge_ahead(self, method: str, url: Url) -> Permission:
        """Does what `judge` does, and also checks the address if that needs no lookup.

        This is for URLs that the gateway is not about to connect to, such as a redirect's target.
        """
        permission = self.judge(method, url)
        addresses = literal_addresses(url)
        if addresses:
            self.reachable(method, url, addresses)
        return permission

    def _permission_for(self, method: str, url: Url, matching: list[_Rule]) -> Permission:
        """Combines the matching rules that allow the method, or raises `Refusal` if none does."""
        is_git = "git" in self._network.presets and presets.is_git_fetch(url)
        default_methods = self._network.methods
        if is_git and not url.query:
            default_methods = (*default_methods, "POST")
        allowing = [rule for rule in matching if method in (rule.place.methods or default_methods)]
        if not allowing:
            raise Refusal(f"no rule allows the method {method}", 405)
        content_types: tuple[str, ...] = ()
        for rule in allowing:
            content_types += rule.content_types
        if is_git:
            content_types += presets.GIT_CONTENT_TYPES
        return Permission(allowing[0].place.text, content_types)

    def _is_allowed_by_name(self, url: Url) -> bool:
        """Returns whether a rule names this very host, as opposed to matching it by a wildcard."""
        rules = self._allow_rules_for(url.host)
        return any(rule.place.host == url.host and rule.place.allows(url) for rule in rules)

    def _check_block_rules(self, method: str, url: Url) -> None:
        for place, _ in self._block_rules_for(url.host):
            if place.blocks(method, url):
                whole_site = place.path == "/" and not (place.query or place.methods)
                raise Refusal(f'the block rule "{place.text}"', 502 if whole_site else 404)

    def _check_blocked_packages(self, url: Url) -> None:
        if self._blocked_packages:
            blocked = presets.packages_in(url) & self._blocked_packages
            if blocked:
                raise Refusal(f'network.block_packages has "{min(blocked)}"', 404)


def _index_by_host(rules: list[_Rule]) -> Callable[[str], list[_Rule]]:
    """Returns a cached lookup of a host's rules, so that a request skips those of other hosts."""

    @lru_cache(maxsize=1024)
    def rules_for(host: str) -> list[_Rule]:
        return [rule for rule in rules if rule.place.covers_host(host)]

    return rules_for


@lru_cache(maxsize=1024)
def is_public(address: Address) -> bool:
    """Returns whether an address is on the public internet.

    An IPv6 address that embeds an IPv4 address is judged by the embedded one.
    """
    if isinstance(address, ipaddress.IPv6Address):
        embedded = address.ipv4_mapped or address.sixtofour
        if address in _NAT64:
            embedded = ipaddress.IPv4Address(address.packed[-4:])
        if embedded:
            return is_public(embedded)
        return address in _GLOBAL_V6 and address.is_global
    is_special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not is_special


def literal_addresses(url: Url) -> list[Address]:
    """Returns the host's address if it is known without a lookup, and otherwise an empty list."""
    host = url.host
    if host == "localhost" or host.endswith(".localhost"):
        host = "127.0.0.1"
    address = address_of(host)
    if address is None:
        return []
    return [address]
