"""Takes one request from a trial through every check, and returns what the trial may see.

The steps are the policy's rules, the network or a recording of it, the content checks, the censor
and the log. The proxy and the web tools both call `Gateway.fetch`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from inspect_proctor.gateway import response_body
from inspect_proctor.gateway.body_limits import SMALL_BODY_BYTES, Slot, Slots
from inspect_proctor.gateway.censor_response import censor_response
from inspect_proctor.gateway.client import UpstreamClient
from inspect_proctor.gateway.http_types import (
    HttpRequest,
    HttpResponse,
    Refusal,
    RequestLogEntry,
    ordinary_failure,
)
from inspect_proctor.gateway.proxy.certificates import CertificateAuthority
from inspect_proctor.gateway.rules import Permission, Rules
from inspect_proctor.gateway.trial_access import GatewayTrial
from inspect_proctor.leaks.trial_filter import CaughtText
from inspect_proctor.policy import urls
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.text import parser_process

if TYPE_CHECKING:
    from inspect_proctor.gateway.recording import Recording

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
CANCELLED_REASON = "the trial or the gateway ended before the response"

_HEADERS_KEPT_WITHOUT_BODY = ("location", "retry-after", "www-authenticate", "set-cookie")

Render = Callable[[HttpResponse], Awaitable[HttpResponse]]


class Gateway:
    """Holds the rules, connections and recording that all the trials of a run share.

    Creating one raises `InputError` for a file or setting that it cannot use.
    """

    def __init__(self, network: NetworkRules) -> None:
        self.network = network
        self.rules = Rules(network)
        self.upstream = UpstreamClient(network)
        self.slots = Slots(network.timeout)
        self.recording: Recording | None = None
        file = network.record or network.replay
        if file:
            from inspect_proctor.gateway import recording

            self.recording = recording.Recording(file, writing=network.record is not None)

    @cached_property
    def authority(self) -> CertificateAuthority:
        """Returns the run's certificate authority, which is made when it is first needed."""
        return CertificateAuthority()

    async def close(self) -> None:
        """Closes the connections to sites, and stops the workers that parse bodies."""
        await self.upstream.close()
        self.slots.threads.shutdown(wait=False)
        parser_process.close()

    async def fetch(
        self, request: HttpRequest, trial: GatewayTrial, slot: Slot, render: Render | None = None
    ) -> HttpResponse:
        """Returns the response that the client may see, and logs the request.

        It always returns a response, since a refusal has to look like an ordinary failure. It does
        not follow redirects. `render` converts a response that has passed the checks, and may raise
        `Refusal`.
        """
        log_entry = partial(RequestLogEntry, trial.name, request.method, request.url.loggable)
        try:
            try:
                response, permission = await self._fetch_and_check(request, trial, slot)
                reason = f'the rule "{permission.rule}"'
                entry = log_entry("allowed", reason, response.status, len(response.body))
                if render:
                    response = await render(response)
            except Refusal as refusal:
                response = ordinary_failure(refusal.status)
                entry = log_entry(
                    refusal.decision, refusal.reason, refusal.status, 0, refusal.upstream_status
                )
            except asyncio.CancelledError:
                trial.log(log_entry("failed", CANCELLED_REASON, 502, 0))
                raise
            trial.log(entry)
        except Exception as error:
            trial.broke(error)
            return ordinary_failure(502)
        return response

    def refuse_invalid(
        self, method: str, where: str, refusal: Refusal, trial: GatewayTrial
    ) -> HttpResponse:
        """Returns an error page for an invalid request, which is counted and logged like any."""
        try:
            try:
                trial.admit()
            except Refusal as earlier:
                refusal = earlier
            trial.log(
                RequestLogEntry(
                    trial.name, method, where, "refused", refusal.reason, refusal.status, 0
                )
            )
        except Exception as error:
            trial.broke(error)
        return ordinary_failure(refusal.status)

    async def _fetch_and_check(
        self, request: HttpRequest, trial: GatewayTrial, slot: Slot
    ) -> tuple[HttpResponse, Permission]:
        """Applies the budget, the rules, the content checks and the censor, or raises `Refusal`."""
        trial.admit(request.url)
        trial_filter = trial.trial_filter
        permission = self.rules.judge(request.method, request.url)
        response = await self._get_response(request, permission, trial, slot)
        response = await self._decode(response, slot)
        response = self._check_response(request, response, permission)
        if trial_filter:
            censor = partial(
                censor_response, request, response, trial_filter, self.network.unpacked_size
            )
            shown, catches = await slot.work_on(response.body, censor)
            response = apply_censor_result(shown, catches, trial)
        return response, permission

    async def _get_response(
        self, request: HttpRequest, permission: Permission, trial: GatewayTrial, slot: Slot
    ) -> HttpResponse:
        """Returns the unchecked response from the site or, in a replay, from the recording."""
        if self.recording and self.network.replay:
            self.rules.judge_ahead(request.method, request.url)
            response = self.recording.find(request, self.network.size)
            trial.download(len(response.body))
            return response

        def check_head(head: HttpResponse) -> None:
            if head.status == 200:
                response_body.check_declared(head.content_type, permission.content_types)

        filter_addresses = partial(self.rules.reachable, request.method, request.url)
        response = await self.upstream.send(
            request, slot, trial.download, filter_addresses, check_head
        )
        if self.recording:
            await slot.work_on(response.body, partial(self.recording.keep, request, response))
        return response

    async def _decode(self, response: HttpResponse, slot: Slot) -> HttpResponse:
        """Returns the response with its content encoding undone."""
        encoding = response.header("content-encoding")
        if not encoding:
            return response
        limit = self.network.unpacked_size
        body = None
        if len(response.body) <= SMALL_BODY_BYTES:
            # Most small bodies stay small and need no thread, but only decoding them shows it.
            with suppress(Refusal):
                body = response_body.decode(
                    response.body, encoding, min(limit, 8 * SMALL_BODY_BYTES)
                )
        if body is None:
            body = await slot.run(partial(response_body.decode, response.body, encoding, limit))
        return response.replaced(body, ("content-encoding", "content-length"))

    def _check_response(
        self, request: HttpRequest, response: HttpResponse, permission: Permission
    ) -> HttpResponse:
        """Checks the response's content type and where it redirects to, or raises `Refusal`."""
        if response.status < 200:
            raise Refusal("it switches to another protocol")
        allowed_types = permission.content_types
        try:
            if request.method == "HEAD":
                response_body.check_declared(response.content_type, allowed_types)
            response_body.check_type(
                response.content_type, response.charset, response.body, allowed_types
            )
        except Refusal:
            if response.status < 300:
                raise
            # The status of an error or a redirect is worth having without its body.
            response = _with_standard_body(response)
        self._check_redirect(request, response)
        return response

    def _check_redirect(self, request: HttpRequest, response: HttpResponse) -> None:
        """Judges a redirect's target now, since a client may follow it without the gateway."""
        redirected = redirected_request(request, response)
        if redirected is None:
            return
        try:
            self.rules.judge_ahead(redirected.method, redirected.url)
        except Refusal as refusal:
            reason = f"it redirects to {redirected.url.loggable[:300]}, and {refusal.reason}"
            raise Refusal(reason, refusal.status) from None


def apply_censor_result(
    shown: HttpResponse | None, catches: list[CaughtText], trial: GatewayTrial
) -> HttpResponse:
    """Records what the censor caught, and returns the response that may be shown.

    Raises `Refusal` if the censor left nothing to show.
    """
    if catches:
        trial.caught(catches)
    if shown is None:
        raise Refusal(f"{catches[0].finding.kind}: {catches[0].finding.signal}", 404, "withheld")
    return shown


def redirected_request(request: HttpRequest, response: HttpResponse) -> HttpRequest | None:
    """Returns the request that a redirect asks for, or None if the response is no redirect.

    Raises `Refusal` if the redirect names no valid URL.
    """
    if response.status not in _REDIRECT_STATUSES:
        return None
    location = response.header("location")
    if not location:
        return None
    try:
        location = location.encode("latin-1").decode(errors="surrogateescape").replace("\\", "/")
        url = urls.parse(urljoin(str(request.url), location))
    except ValueError:
        raise Refusal("it redirects to something that is no HTTP URL") from None
    if response.status in (307, 308) or request.method == "HEAD":
        return HttpRequest(request.method, url, request.headers)
    return HttpRequest("GET", url, request.headers)


def _with_standard_body(response: HttpResponse) -> HttpResponse:
    """Returns the standard page for the response's status, with the headers that clients act on."""
    standard = ordinary_failure(response.status)
    for name, value in response.headers:
        if name.lower() in _HEADERS_KEPT_WITHOUT_BODY:
            standard.headers.append((name, value))
    return standard
