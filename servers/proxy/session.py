"""An outside agent's requests as a trial's calls. It does its own retrying, so a repeat is known by its content."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from windtunnel.core.base import Json
from windtunnel.core.errors import TRANSIENT, Failure, GaveUp, SetupError
from windtunnel.core.events import Attempt, CallEvent
from windtunnel.core.faults.wire import Wire
from windtunnel.core.link import Address
from windtunnel.core.operation import Operation
from windtunnel.core.text import as_text
from windtunnel.core.trial.attempts import begin_call, recording_attempt, recording_call, watch_write
from windtunnel.core.trial.calls import Peer, envelope_for, inject, make_call
from windtunnel.core.trial.state import Trial
from windtunnel.servers.proxy.exchange import Exchange
from windtunnel.servers.proxy.forwarding import Forwarding, Reader
from windtunnel.servers.proxy.messages import Request, Response, Upstream, storable


@dataclass
class Call:
    """What a front found in a request."""

    address: Address
    operation: Operation
    arguments: Json
    """They tell a repeat from a new call. A model's are not recorded."""
    reader: Reader
    on_end: Callable[["Delivery"], None] | None = None
    """Called however the attempt ends, before the agent can act on it."""


@dataclass(eq=False)
class Delivery:
    """What the agent got for one attempt at a call."""

    event: CallEvent
    """The call, which its attempts share."""
    exchange: Exchange
    result: Json = None
    failure: Failure | None = field(default_factory=lambda: Failure("timeout", "no reply"))
    """While the attempt lasts it is a timeout, since an agent may stop waiting without a word."""
    served: Json = None
    """The server's own result, even if a fault then lost it."""
    attempt: Attempt | None = None
    wire: Wire = field(default_factory=Wire)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def invites_retry(self) -> bool:
        if self.ended.is_set():
            return self.failure is not None and self.failure.kind in TRANSIENT
        return self.wire.injection.stalls or bool(self.exchange.handling.cancelling())


class ProxySession:
    """The proxy's state for one trial."""

    def __init__(self, trial: Trial, peers: Sequence[Peer]) -> None:
        self.trial = trial
        self.peers = {peer.name: peer for peer in peers}
        self.mcp_urls: dict[str, str] = {}
        self.urls: dict[str, str] = {}
        self.reached: set[str] = set()
        self.model_variables: dict[str, str] = {}
        self.halted: asyncio.Future[GaveUp | SetupError] = asyncio.Future()
        self.delivered: list[Delivery] = []
        """Each attempt at a service's operation, in the order in which they began. The model's are left out."""
        self.exchanges: set[Exchange] = set()
        """Those that end with the trial."""
        self._is_over = False
        self._repeatable: dict[bytes, list[Delivery]] = {}
        """By operation and arguments, the latest attempt at each call that may yet be repeated."""

    def halt(self, reason: GaveUp | SetupError) -> None:
        """End the trial, or with a SetupError the run."""
        if not self.halted.done():
            self.halted.set_result(reason)

    async def call(self, exchange: Exchange, upstream: Upstream, call: Call) -> None:
        """Answer the agent with one attempt at the call, under whatever fault strikes it."""
        # What the user asks for again is a new call, as it is in our own loop.
        server = self.trial.setup.servers.get(call.address.name)
        arguments = server.comparable(call.arguments) if server else call.arguments
        content = [len(self.trial.conversation.transcript), call.operation.target, arguments]
        asked = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()
        earlier = next((each for each in self._repeatable.get(asked, ()) if each.invites_retry), None)
        delivery = self._begin(exchange, call, earlier)
        self._repeatable[asked] = [*(each for each in self._repeatable.get(asked, ()) if each is not earlier), delivery]
        self.exchanges.add(exchange)
        forwarding = Forwarding(exchange, upstream, call.reader, delivery.wire)
        try:
            try:
                if earlier:
                    earlier.exchange.abandon()
                    await earlier.ended.wait()
                await self._attempt(call, delivery, forwarding)
            finally:
                delivery.served = forwarding.served
                delivery.ended.set()
                if not delivery.invites_retry:
                    self._repeatable[asked] = [each for each in self._repeatable[asked] if each is not delivery]
                if call.on_end:
                    call.on_end(delivery)
        finally:
            await forwarding.finish()

    async def refuse(self, exchange: Exchange, service: str, operation: str, arguments: Json) -> None:
        """Record a call of an operation that the agent is not offered, and answer 404. The server never gets it."""
        await make_call(self.trial, self.peers[service], operation, arguments)
        await exchange.send(Response.error(404, "Not Found"))

    def _begin(self, exchange: Exchange, call: Call, earlier: Delivery | None) -> Delivery:
        is_model = call.address.role == "model"
        shown = None if is_model else storable(call.arguments)
        event = earlier.event if earlier else begin_call(self.trial, call.address, call.operation.name, shown)
        watch_write(event, call.operation, keeps_ledger=not is_model and self._keeps_ledger(call.address))
        delivery = Delivery(event, exchange)
        if not is_model:
            self.delivered.append(delivery)
        return delivery

    def _keeps_ledger(self, address: Address) -> bool:
        return self.trial.network.link(address).keeps_ledger

    async def _attempt(self, call: Call, delivery: Delivery, forwarding: Forwarding) -> None:
        trial, event, wire = self.trial, delivery.event, delivery.wire
        if event.attempts:
            last = event.attempts[-1]
            last.backoff_ms = max(0, trial.clock.since(last.at_ms + last.ms))
        try:
            with recording_call(trial, event), recording_attempt(trial, event, wire) as attempt:
                delivery.attempt, attempt.key = attempt, _idempotency_key(call, delivery.exchange.request)
                timeout = call.address.timeout or trial.setup.recovery.timeout
                wire.injection = inject(trial, call.address, call.operation, event, timeout)
                delivery.exchange.request.envelope = envelope_for(trial, call.address, event, attempt, wire.injection)
                try:
                    result = await forwarding.until_outcome()
                except asyncio.CancelledError:
                    self._note_abandoned(event, attempt)
                    raise
                if call.reader.has_result:
                    call.operation.check_result(result)
        except Failure as failure:
            delivery.failure = failure
        else:
            event.result, delivery.result, delivery.failure = result, result, None

    def deliver_late(self, delivery: Delivery, call: Call, message: Json) -> None:
        """The agent has got the reply to a failed attempt after all, on another connection."""
        event, response = delivery.event, Response()
        if delivery.attempt is not event.attempts[-1]:
            return  # It has tried again meanwhile.
        call.reader.read(message)
        delivery.attempt.accepted = call.reader.accepted(response)
        try:
            with recording_call(self.trial, event):
                event.result = delivery.result = storable(call.reader.outcome(response))
            delivery.failure = None
        except Failure as failure:
            delivery.failure = failure

    def _note_abandoned(self, event: CallEvent, attempt: Attempt) -> None:
        event.failure = attempt.failure = "timeout"
        event.error = attempt.error = (
            "the trial ended before the call did" if self._is_over else "the agent stopped waiting"
        )

    async def end(self) -> None:
        self._is_over = True
        for exchange in self.exchanges:
            exchange.drop()
            exchange.abandon()
        await asyncio.gather(*(exchange.handling for exchange in self.exchanges), return_exceptions=True)


def _idempotency_key(call: Call, request: Request) -> str | None:
    """The key that the agent sent, in the place where the config says that the server takes one."""
    place = call.address.rules and call.address.rules.idempotency
    if not place:
        return None
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    key = request.headers.get(place.header) if place.header else arguments.get(place.argument)
    return None if key in (None, "") else as_text(storable(key))
