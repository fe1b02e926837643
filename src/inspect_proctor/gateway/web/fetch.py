"""Fetches a page for the `web_fetch` tool, following its redirects, and returns it as text.

Each redirect goes through the gateway as a request of its own, so the rules apply to all of them.
"""

from functools import partial
from http import HTTPStatus

from inspect_proctor.gateway import response_body
from inspect_proctor.gateway.body_limits import Slot
from inspect_proctor.gateway.gateway import Gateway, apply_censor_result, redirected_request
from inspect_proctor.gateway.http_types import HttpRequest, HttpResponse, Refusal
from inspect_proctor.gateway.trial_access import GatewayTrial
from inspect_proctor.gateway.web import response_text
from inspect_proctor.leaks.own_query import queries_in_url
from inspect_proctor.leaks.trial_filter import CaughtText
from inspect_proctor.policy import urls
from inspect_proctor.policy.urls import Url
from inspect_proctor.text.cpu_limit import UnreadableError

MAX_REDIRECTS = 10
# Sites may show these back to the agent.
_HEADERS = [
    ("User-Agent", "Mozilla/5.0 (compatible; TextReader/1.0)"),
    ("Accept", "text/html,text/plain;q=0.9,*/*;q=0.8"),
]


async def read(gateway: Gateway, address: str, trial: GatewayTrial) -> str | int:
    """Returns the page's text, or the HTTP status that the request failed with."""
    try:
        request = HttpRequest("GET", urls.parse(address), _HEADERS)
    except urls.UrlError as error:
        refusal = Refusal(f"its URL {error}", 400)
        return gateway.refuse_invalid("GET", "", refusal, trial).status
    for _ in range(MAX_REDIRECTS + 1):
        with Slot(gateway.slots, trial.name) as slot:
            render = partial(_as_text, request.url, gateway.network.unpacked_size, trial, slot)
            response = await gateway.fetch(request, trial, slot, render)
        redirected = redirected_request(request, response)
        if redirected is None:
            if response.status >= 300:
                return response.status
            return response.body.decode()
        request = redirected
    return HTTPStatus.LOOP_DETECTED.value


async def _as_text(
    url: Url, limit: int, trial: GatewayTrial, slot: Slot, page: HttpResponse
) -> HttpResponse:
    """Returns the response with its body as readable text, which passes the censor once more."""
    if page.status >= 300:
        return page
    trial_filter = trial.trial_filter

    def convert_and_censor() -> tuple[HttpResponse | None, list[CaughtText]]:
        text = response_text.text_of(page, str(url), limit)
        if text is None:
            raise Refusal("it cannot be shown as text", 415)
        shown = HttpResponse(page.status, [], text.encode(errors="replace"))
        if trial_filter is None:
            return shown, []
        # Scripts and hidden elements can separate words that the readable text brings together.
        catches = trial_filter.leak(url.loggable, text, queries=queries_in_url(url.loggable))
        if catches and trial_filter.withholds:
            return None, catches
        return shown, catches

    try:
        shown, catches = await slot.run(convert_and_censor)
        return apply_censor_result(shown, catches, trial)
    except UnreadableError as error:
        raise response_body.unreadable(error) from None
