"""Whether a request may leave, and to which address. Pure."""

import ipaddress
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from inspect_proctor.gateway import presets
from inspect_proctor.gateway.messages import Refusal
from inspect_proctor.leaks.own_query import is_site_search
from inspect_proctor.policy import places
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.policy.places import Place
from inspect_proctor.policy.urls import Address, Url, address_of, host_of, loosely

_GLOBAL_V6 = ipaddress.ip_network("2000::/3")
_TRANSLATED = ipaddress.ip_network("64:ff9b::/96")
# Python counts parts of the first as public. The second is a cloud's own service on every host.
_NOT_PUBLIC = [ipaddress.ip_network(each) for each in ("192.0.0.0/24", "168.63.129.16/32")]

Types = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Grant:
    rule: str
    content_types: Types


class Rules:
    def __init__(self, network: NetworkRules) -> None:
        self._network = network
        sets = [presets.PRESETS[name] for name in network.presets]
        allows = [(text, network.content_types) for text in network.allow]
        allows += [(text, each.content_types) for each in sets for text in each.allow]
        self._allow = _by_host(allows)
        blocks = [*network.block, *(text for each in sets for text in each.block)]
        self._block = _by_host((text, ()) for text in blocks)
        self._packages = set(map(presets.package_name, network.block_packages))

    def judge(self, method: str, url: Url) -> Grant:
        """Raises `Refusal` unless a rule allows the request and none blocks it."""
        near = self._allow(url.host)
        matching = [(place, types) for place, types in near if place.allows(url)]
        if not matching:
            # Where a part of a site works, a page that is missing is the likelier failure.
            known = any(place.covers_site(url) for place, _ in near)
            raise Refusal("no rule in network.allow covers it", 404 if known else 502)
        if ".." in loosely(url.path).split("/"):
            raise Refusal("its path hides a step out of its folder", 404)
        self._check_blocks(method, url)
        if self._packages and (names := presets.packages_in(url) & self._packages):
            raise Refusal(f'network.block_packages has "{min(names)}"', 404)
        if not self._network.site_search and is_site_search(str(url)):
            raise Refusal("it searches a site, and network.site_search is false", 404)

        git = "git" in self._network.presets and presets.is_git_fetch(url)
        usual = (*self._network.methods, "POST") if git and not url.query else self._network.methods
        granting = [(x, types) for x, types in matching if method in (x.methods or usual)]
        if not granting:
            raise Refusal(f"no rule allows the method {method}", 405)
        types = tuple(each for _, some in granting for each in some)
        return Grant(granting[0][0].text, types + presets.GIT_TYPES if git else types)

    def reachable(self, method: str, url: Url, addresses: Sequence[Address]) -> list[Address]:
        """The host's addresses that may be connected to. Raises `Refusal` if there are none."""
        usable = []
        for address in addresses:
            there = url.at(host_of(address))
            self._check_blocks(method, there)
            named = (x.host == there.host and x.allows(there) for x, _ in self._allow(there.host))
            if is_public(address) or any(named):
                usable.append(address)
        if not usable:
            raise Refusal(f"{url.host} is at {addresses[0]}, a private address that no rule names")
        return usable

    def judge_ahead(self, method: str, url: Url) -> Grant:
        """Like `judge`, with its address too where that needs no lookup."""
        grant = self.judge(method, url)
        if addresses := literal_addresses(url):
            self.reachable(method, url, addresses)
        return grant

    def _check_blocks(self, method: str, url: Url) -> None:
        for place, _ in self._block(url.host):
            if place.blocks(method, url):
                whole_site = place.path == "/" and not (place.query or place.methods)
                raise Refusal(f'the block rule "{place.text}"', 502 if whole_site else 404)


def _by_host(rules: Iterable[tuple[str, Types]]) -> Callable[[str], list[tuple[Place, Types]]]:
    """Gives the rules for a host, so that a request does not go through thousands for others."""
    parsed = [(places.parse(text), types) for text, types in rules]
    return lru_cache(maxsize=1024)(lambda host: [x for x in parsed if x[0].holds(host)])


@lru_cache(maxsize=1024)
def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        carried = address.ipv4_mapped or address.sixtofour
        if address in _TRANSLATED:
            carried = ipaddress.IPv4Address(address.packed[-4:])
        if carried:
            return is_public(carried)
        return address in _GLOBAL_V6 and address.is_global
    special = address.is_multicast or any(address in each for each in _NOT_PUBLIC)
    return address.is_global and not special


def literal_addresses(url: Url) -> list[Address]:
    """The host's addresses, where no lookup is needed to know them."""
    host = "127.0.0.1" if f".{url.host}".endswith(".localhost") else url.host
    address = address_of(host)
    return [address] if address else []
