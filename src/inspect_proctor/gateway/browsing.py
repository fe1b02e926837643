"""Reads a page as a browser would: through its redirects, and as text."""

from functools import partial

from inspect_proctor.gateway import content, readable
from inspect_proctor.gateway.gateway import Gateway, next_hop, passed
from inspect_proctor.gateway.messages import Refusal, Request, Response
from inspect_proctor.gateway.slots import Slot
from inspect_proctor.gateway.visitor import Visitor
from inspect_proctor.leaks.limits import UnreadableError
from inspect_proctor.leaks.own_query import queries_in_url
from inspect_proctor.leaks.screen import Catch
from inspect_proctor.policy import urls
from inspect_proctor.policy.urls import Url

MAX_HOPS = 10
# Sites may show these back to the agent.
_HEADERS = [
    ("User-Agent", "Mozilla/5.0 (compatible; TextReader/1.0)"),
    ("Accept", "text/html,text/plain;q=0.9,*/*;q=0.8"),
]


async def read(gateway: Gateway, address: str, visitor: Visitor) -> str | int:
    """The page's text, or the status that it failed with."""
    try:
        request = Request("GET", urls.parse(address), _HEADERS)
    except urls.UrlError as error:
        return gateway.turn_away("GET", "", Refusal(f"its URL {error}", 400), visitor).status
    for _ in range(MAX_HOPS + 1):
        with Slot(gateway.slots, visitor.name) as slot:
            render = partial(_as_text, request.url, gateway.network.unpacked_size, visitor, slot)
            response = await gateway.fetch(request, visitor, slot, render)
        if not (hop := next_hop(request, response)):
            return response.status if response.status >= 300 else response.body.decode()
        request = hop
    return 508


async def _as_text(url: Url, limit: int, visitor: Visitor, slot: Slot, page: Response) -> Response:
    if page.status >= 300:
        return page
    screen = visitor.screen

    def work() -> tuple[Response | None, list[Catch]]:
        text = readable.text_of(page, str(url), limit)
        if text is None:
            raise Refusal("it cannot be shown as text", 415)
        shown = Response(page.status, [], text.encode(errors="replace"))
        if screen is None:
            return shown, []
        # Scripts and hidden elements can part words that only the readable text brings together.
        catches = screen.leak(url.loggable, text, queries=queries_in_url(url.loggable))
        return None if catches and screen.withholds else shown, catches

    try:
        return passed(*await slot.run(work), visitor)
    except UnreadableError as error:
        raise content.unreadable(error) from None
