"""An outside agent's requests as a trial's calls. It does its own retrying, so a repeat is known by its content."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from windtunnel.core.base import Json
from windtunnel.core.errors import TRANSIENT, Failure, GaveUp, SetupError
from windtunnel.core.events import Attempt, CallEvent
from windtunnel.core.faults.primitives import NO_FAULT, Injection
from windtunnel.core.link import Address
from windtunnel.core.operation import Operation
from windtunnel.core.proxy import Workplace
from windtunnel.core.text import printable
from windtunnel.core.trial.attempts import (
    begin_attempt,
    begin_call,
    note_ids,
    record_attempt,
    watch_attempt,
    watch_write,
)
from windtunnel.core.trial.calls import Peer, envelope_for, inject, make_call
from windtunnel.core.trial.deferred import after_attempt, await_late_reply, hold
from windtunnel.core.trial.state import Trial
from windtunnel.core.wire.bodies import storable
from windtunnel.core.wire.codec import Codec
from windtunnel.core.wire.flow import Flow
from windtunnel.core.wire.forwarding import forward
from windtunnel.core.wire.messages import Response, Upstream
from windtunnel.core.writes.fields import key_of
from windtunnel.core.writes.sameness import Write, compare, given_before
from windtunnel.servers.proxy.exchange import Exchange


@dataclass
class Call:
    """What a front found in a request."""

    address: Address
    operation: Operation
    arguments: Json
    """They tell a repeat from a new call. A model's are not recorded."""
    codec: Codec
    on_end: Callable[["Delivery"], None] | None = None
    """Called however the attempt ends, before the agent can act on it."""
    session_id: str = ""
    """The agent's session with the server, if the protocol has any."""


@dataclass(eq=False)
class Delivery:
    """One attempt at a call, and the agent's latest exchange in it."""

    call: Call
    request: Write
    event: CallEvent
    """The call's record, which its attempts share."""
    exchange: Exchange
    flow: Flow
    attempt: Attempt | None = None
    injection: Injection = NO_FAULT
    """All that its faults do to it."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def failure(self) -> Failure | None:
        """While the attempt lasts it is a timeout, since an agent may stop waiting without a word."""
        return self.flow.failure if self.flow.has_ended else Failure("timeout", "no reply")

    @property
    def invites_retry(self) -> bool:
        if self.ended.is_set():
            return self.failure is not None and (self.failure.kind in TRANSIENT or self.injection.asks_to_reconnect)
        return self.injection.stalls or bool(self.exchange.handling.cancelling())

    @property
    def may_be_repeated(self) -> bool:
        return self.invites_retry or self.flow.codec.is_unfinished or not self.ended.is_set()

    def is_repeated_by(self, request: Write, key: str | None) -> bool:
        has_its_key = key and self.attempt and key == self.attempt.key and request.name == self.request.name
        return bool(has_its_key) or compare(self.request, request, self.call.address.rules).is_same


async def pass_on(exchange: Exchange, upstream: Upstream) -> None:
    """Forward a request that is no call: no fault strikes it, and it is not recorded."""
    try:
        await exchange.send(await upstream(exchange.request))
    except Failure:
        exchange.drop()


class ProxySession:
    """The proxy's state for one trial."""

    workplace: Workplace

    def __init__(self, trial: Trial, peers: Sequence[Peer]) -> None:
        self.trial = trial
        self.peers = {peer.name: peer for peer in peers}
        self.mcp_urls: dict[str, str] = {}
        self.urls: dict[str, str] = {}
        self.reached: set[str] = set()
        self.model_url = ""
        self.model_variables: dict[str, str] = {}
        self.halted: asyncio.Future[GaveUp | SetupError] = asyncio.Future()
        self.delivered: list[Delivery] = []
        """Each attempt at a service's operation, in the order in which they began. The model's are left out."""
        self.exchanges: set[Exchange] = set()
        """These exchanges end with the trial."""
        self._is_over = False
        self._repeatable: dict[tuple[int, str], list[Delivery]] = {}
        """By the user's message and the operation, the latest attempt at each call that may yet be repeated."""

    def halt(self, reason: GaveUp | SetupError) -> None:
        """End the trial, or with a SetupError the run."""
        if not self.halted.done():
            self.halted.set_result(reason)

    async def call(self, exchange: Exchange, upstream: Upstream, call: Call) -> None:
        """Answer the agent with one attempt at the call, under whatever fault strikes it."""
        trial = self.trial
        # What the user asks for again is a new call, as it is in our own loop.
        alike = self._repeatable.setdefault((len(trial.conversation.transcript), call.operation.target), [])
        request, key = self._as_write(call), key_of(call.arguments, exchange.request.headers, call.address.rules)
        earlier = next((each for each in alike if each.invites_retry and each.is_repeated_by(request, key)), None)
        delivery = self._begin(exchange, call, request, earlier)
        alike[:] = [*(each for each in alike if each is not earlier and each.may_be_repeated), delivery]
        self.exchanges.add(exchange)
        try:
            if earlier:
                earlier.exchange.abandon()
                await earlier.ended.wait()
            await trial.backlog.wait(call.address.name)
        except asyncio.CancelledError:
            delivery.ended.set()
            raise
        event, flow = delivery.event, delivery.flow
        if event.attempts:
            last = event.attempts[-1]
            last.backoff_ms = max(0, trial.clock.since(last.at_ms + last.ms))
        delivery.attempt = attempt = begin_attempt(trial, event)
        if earlier and call.address.role != "model" and (arguments := storable(call.arguments)) != event.arguments:
            attempt.arguments = arguments
        watch_attempt(
            call.address,
            event,
            flow,
            call.arguments,
            exchange.request.headers,
            trial.setup.plays_back(call.address.name),
        )
        timeout = call.address.timeout or trial.setup.recovery.timeout
        flow.injection = inject(trial, call.address, call.operation, event, timeout, call.session_id)
        delivery.injection, flow.on_hold = flow.injection, partial(hold, trial, event, attempt)
        exchange.request.envelope = envelope_for(trial, call.address, event, attempt, flow.injection)
        await self._forward(delivery, upstream, flow.injection.delay)

    async def continue_call(self, exchange: Exchange, upstream: Upstream, service: str) -> bool:
        """Answer the request if it is the next step of an attempt, such as a poll, and say whether it was."""
        for delivery in reversed(self.delivered):
            codec = delivery.flow.codec
            is_open = delivery.event.service == service and (delivery.failure or codec.is_unfinished)
            if is_open and codec.is_continued_by(exchange.request):
                if not (delivery.ended.is_set() or delivery.invites_retry or codec.is_call(exchange.request)):
                    return False  # The agent polls while it still waits on another exchange, which must go on.
                delivery.exchange.abandon()
                await delivery.ended.wait()
                delivery.exchange = exchange
                delivery.ended.clear()
                self.exchanges.add(exchange)
                await self._forward(delivery, upstream)
                return True
        return False

    async def refuse(self, exchange: Exchange, service: str, operation: str, arguments: Json) -> None:
        """Record a call of an operation that the agent is not offered, and answer 404. The server never gets it."""
        await make_call(self.trial, replace(self.peers[service], operations={}), operation, arguments)
        await exchange.send(Response.error(404, "Not Found"))

    async def refuse_unreadable(self, exchange: Exchange, service: str) -> None:
        """The server might read a call in it, which would then be missing from the record."""
        request = exchange.request
        encoding = request.headers.get("content-encoding")
        why = f"it has the encoding '{printable(encoding)}'" if encoding else "it is not one JSON object in UTF-8"
        complaint = f"The proxy can't read a request to {service}, and did not pass it on: {why}."
        if request.content is None or b"\0" in request.content or isinstance(request.json, list):
            self.halt(SetupError(complaint))  # The agent may have worked without the proxy, so its score would mislead.
        error = {"code": -32700, "message": complaint}
        await exchange.send(Response.json({"jsonrpc": "2.0", "id": None, "error": error}, 400))

    def _as_write(self, call: Call) -> Write:
        trial, operation = self.trial, call.operation
        told = [trial.messages(), trial.token, dict(trial.inputs)]
        given = cache(partial(given_before, trial.clock.now(), trial.events, told))
        return Write(operation.spelled or operation.name, call.arguments, time.time(), given)

    def _begin(self, exchange: Exchange, call: Call, request: Write, earlier: Delivery | None) -> Delivery:
        is_model = call.address.role == "model"
        shown = None if is_model else storable(call.arguments)
        name, spelled = call.operation.name, call.operation.spelled
        event = earlier.event if earlier else begin_call(self.trial, call.address, name, shown, spelled=spelled)
        watch_write(self.trial, call.address, event, call.operation)
        delivery = Delivery(call, request, event, exchange, Flow(codec=call.codec))
        delivery.flow.on_end = partial(self._record, delivery)
        if not is_model:
            self.delivered.append(delivery)
        return delivery

    async def _forward(self, delivery: Delivery, upstream: Upstream, delay: float = 0) -> None:
        exchange, flow = delivery.exchange, delivery.flow
        try:
            if delay:
                await asyncio.sleep(delay)
            await exchange.send(await forward(flow, exchange.request, upstream))
        except Failure:
            if delivery.injection.kills_caller:  # It must not live to see the connection close.
                await self.workplace.kill()
            exchange.drop()
        except asyncio.CancelledError:
            has_its_status = flow.codec.status_is_outcome and exchange.was_left_unread and not delivery.injection.reply
            if not flow.has_ended and has_its_status:
                flow.end(flow.read_outcome())
            elif not flow.has_ended and delivery.attempt:
                delivery.attempt.abandoned = not self._is_over
                if flow.late and not flow.late.empty():
                    await_late_reply(self.trial, delivery.attempt, flow)
                why = "the trial ended before the call did" if self._is_over else "the agent stopped waiting"
                flow.end(Failure("timeout", why))
            raise
        finally:
            if delivery.exchange is exchange:
                delivery.ended.set()

    def _record(self, delivery: Delivery) -> None:
        event, attempt, flow = delivery.event, delivery.attempt, delivery.flow
        assert attempt
        if not (flow.failure or flow.codec.is_unfinished):
            try:
                delivery.call.operation.check_result(flow.result)
            except Failure as failure:
                flow.failure = failure
        record_attempt(self.trial, attempt, flow)
        if flow.accepted or flow.failure or not flow.codec.is_unfinished:
            after_attempt(self.trial, delivery.call.operation, event, attempt, flow)
        if attempt is event.attempts[-1]:  # The agent may resume an attempt after it has begun the next.
            event.failure, event.error, event.ms = attempt.failure, attempt.error, self.trial.clock.since(event.at_ms)
            event.result = None if flow.failure else flow.result
            note_ids(self.trial, delivery.call.address, event.result)
        delivery.ended.set()
        if delivery.call.on_end:
            delivery.call.on_end(delivery)

    async def end(self) -> None:
        self._is_over = True
        for exchange in self.exchanges:
            exchange.drop()
            exchange.abandon()
        await asyncio.gather(*(exchange.handling for exchange in self.exchanges), return_exceptions=True)
