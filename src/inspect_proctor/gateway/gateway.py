"""The way of one request: rules, the network or a recording, content checks, censor, log."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from inspect_proctor.gateway import content
from inspect_proctor.gateway.authority import Authority
from inspect_proctor.gateway.messages import (
    Entry,
    Refusal,
    Request,
    Response,
    ordinary_failure,
)
from inspect_proctor.gateway.rules import Grant, Rules
from inspect_proctor.gateway.screening import screened
from inspect_proctor.gateway.slots import SMALL, Slot, Slots
from inspect_proctor.gateway.upstream import Upstream
from inspect_proctor.gateway.visitor import Visitor
from inspect_proctor.leaks import apart
from inspect_proctor.leaks.screen import Catch
from inspect_proctor.policy import urls
from inspect_proctor.policy.network import NetworkRules

if TYPE_CHECKING:
    from inspect_proctor.gateway.recording import Recording

REDIRECTS = (301, 302, 303, 307, 308)
CUT_SHORT = "the trial or the gateway ended before the response"

Render = Callable[[Response], Awaitable[Response]]


class Gateway:
    """What a run's trials share. Raises `InputError` for a file or setting that it cannot use."""

    def __init__(self, network: NetworkRules) -> None:
        self.network = network
        self.rules = Rules(network)
        self.upstream = Upstream(network)
        self.slots = Slots(network.timeout)
        self.recording: Recording | None = None
        if file := network.record or network.replay:
            from inspect_proctor.gateway import recording

            self.recording = recording.Recording(file, writing=network.record is not None)

    @cached_property
    def authority(self) -> Authority:
        return Authority()

    async def close(self) -> None:
        await self.upstream.close()
        self.slots.threads.shutdown(wait=False)
        apart.close()

    async def fetch(
        self, request: Request, visitor: Visitor, slot: Slot, render: Render | None = None
    ) -> Response:
        """Always a response: a refusal is an ordinary failure. Redirects are not followed.

        `render` makes what is given back of a response that has passed, and may raise `Refusal`.
        """
        line = partial(Entry, visitor.name, request.method, request.url.loggable)
        try:
            try:
                visitor.admit(request.url)
                screen = visitor.screen
                grant = self.rules.judge(request.method, request.url)
                response = await self._obtain(request, grant, visitor, slot)
                response = self._checked(request, await self._decoded(response, slot), grant)
                if screen:
                    work = partial(screened, request, response, screen, self.network.unpacked_size)
                    response = passed(*await slot.work_on(response.body, work), visitor)
                entry = line(
                    "allowed", f'the rule "{grant.rule}"', response.status, len(response.body)
                )
                response = await render(response) if render else response
            except Refusal as refusal:
                response = ordinary_failure(refusal.status)
                entry = line(refusal.decision, refusal.reason, refusal.status, 0)
            except asyncio.CancelledError:
                visitor.log(line("failed", CUT_SHORT, 502, 0))
                raise
            visitor.log(entry)
        except Exception as error:
            visitor.broke(error)
            return ordinary_failure(502)
        return response

    def turn_away(self, method: str, where: str, refusal: Refusal, visitor: Visitor) -> Response:
        """For what is no valid request. It is counted and logged like one."""
        try:
            try:
                visitor.admit()
            except Refusal as earlier:
                refusal = earlier
            visitor.log(
                Entry(visitor.name, method, where, "refused", refusal.reason, refusal.status, 0)
            )
        except Exception as error:
            visitor.broke(error)
        return ordinary_failure(refusal.status)

    async def _obtain(
        self, request: Request, grant: Grant, visitor: Visitor, slot: Slot
    ) -> Response:
        if self.recording and self.network.replay:
            self.rules.judge_ahead(request.method, request.url)
            response = self.recording.find(request, self.network.size)
            visitor.download(len(response.body))
            return response

        def admit(head: Response) -> None:
            if head.status == 200:
                content.check_declared(head.content_type, grant.content_types)

        vet = partial(self.rules.reachable, request.method, request.url)
        response = await self.upstream.send(request, slot, visitor.download, vet, admit)
        if self.recording:
            await slot.work_on(response.body, partial(self.recording.keep, request, response))
        return response

    async def _decoded(self, response: Response, slot: Slot) -> Response:
        if not (encoding := response.header("content-encoding")):
            return response
        packed, limit, body = response.body, self.network.unpacked_size, None
        if len(packed) <= SMALL:
            with suppress(Refusal):  # Most stay small, and only trying shows it.
                body = content.decode(packed, encoding, min(limit, 8 * SMALL))
        if body is None:
            body = await slot.run(partial(content.decode, packed, encoding, limit))
        return response.replaced(body, ("content-encoding", "content-length"))

    def _checked(self, request: Request, response: Response, grant: Grant) -> Response:
        if response.status < 200:
            raise Refusal("it switches to another protocol")
        try:
            if request.method == "HEAD":
                content.check_declared(response.content_type, grant.content_types)
            declared = response.content_type, response.charset
            content.check_type(*declared, response.body, grant.content_types)
        except Refusal:
            if response.status < 300:
                raise
            # The status of an error or a redirect is worth having without its body.
            plain = ordinary_failure(response.status)
            kept = ("location", "retry-after", "www-authenticate", "set-cookie")
            plain.headers += [each for each in response.headers if each[0].lower() in kept]
            response = plain
        # Judged now, since a client may follow it by a way that is not the gateway.
        if hop := next_hop(request, response):
            try:
                self.rules.judge_ahead(hop.method, hop.url)
            except Refusal as refusal:
                reason = f"it redirects to {hop.url.loggable[:300]}, and {refusal.reason}"
                raise Refusal(reason, refusal.status) from None
        return response


def passed(shown: Response | None, catches: list[Catch], visitor: Visitor) -> Response:
    """Records what the censor caught. Raises `Refusal` if it left nothing to show."""
    if catches:
        visitor.caught(catches)
    if shown is None:
        raise Refusal(f"{catches[0].finding.kind}: {catches[0].finding.signal}", 404, "withheld")
    return shown


def next_hop(request: Request, response: Response) -> Request | None:
    """The request that a redirect asks for. Raises `Refusal` if it names no valid place."""
    if response.status not in REDIRECTS or not (location := response.header("location")):
        return None
    try:
        location = location.encode("latin-1").decode(errors="surrogateescape").replace("\\", "/")
        url = urls.parse(urljoin(str(request.url), location))
    except ValueError:
        raise Refusal("it redirects to something that is no HTTP URL") from None
    same = response.status in (307, 308) or request.method == "HEAD"
    return Request(request.method if same else "GET", url, request.headers)
