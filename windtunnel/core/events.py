"""A trial's events are its only record: metrics, logs, traces and reports are views of them.

These models are the stored format. A field may be added, with a default; none may be renamed or removed.
"""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, Field, TypeAdapter

from windtunnel.core.base import Json
from windtunnel.core.errors import FailureKind

Role: TypeAlias = Literal[
    "service",  # one of the scenario's services
    "agent",  # an agent on the way to one
    "registry",
    "model",
]

PlaybackKind: TypeAlias = Literal[
    "unknown",  # a service was asked what the recording can't answer, which ended the trial
    "gave_up",  # the model was told something new, so the agent's answer is no claim of its own
    "risk",  # the model gave up where asking for the tool again would have written twice
    "skipped",  # the agent met no fault, and yet did not make a write that is in the recording
    "prompt_changed",
]
Trust: TypeAlias = Literal[
    "key",  # it has the idempotency key of the first
    "hint",  # the operation is safe to repeat, by `idempotentHint` or by its HTTP method
    "reply",  # the server says that it had the write already
]


class _Record(BaseModel):
    __setattr__ = object.__setattr__  # Each call sets twenty fields, and nothing asks pydantic which were set.


class _Event(_Record):
    at_ms: float
    """Since the trial began."""
    parent: str | None = None
    """The id of the call that this happened in or to. None at the top level."""


class Wait(BaseModel):
    """Trouble that a model's provider had of its own accord, within one attempt."""

    errors: int
    ms: float
    """The time until the answered request. It is no part of any other time in a stored trial."""
    failure: FailureKind
    error: str
    """The last, in the provider's words."""


class Attempt(_Record):
    number: int
    at_ms: float
    ms: float = 0
    failure: FailureKind | None = None
    error: str | None = None
    messages: int = 0
    """Requests sent and replies received."""
    bytes: int | None = None
    """The size of the messages' bodies. None where nothing is serialised."""
    backoff_ms: float = 0
    """The pause that followed."""
    accepted: bool | None = None
    """Whether the server took the call, even if its reply was then lost. None if it gave none, or failed on the way."""
    served: Json = None
    """The server's own reply to a write that we observed, whatever the caller got."""
    replayed: bool = False
    """That reply says that the server had the write already."""
    arguments: Json = None
    """Those of an outside agent's retry, if they differ from the call's."""
    duplicate: "Attempt | None" = None
    """What became of a second delivery of the same request."""
    delivered_ms: float | None = None
    """When the server answered the request, if a fault held it back."""
    abandoned: bool = False
    """An outside agent hung up before the reply came."""
    question: str | None = None
    """What an agent asked, if it failed the attempt because its task needs input."""
    key: str | None = None
    """The idempotency key that a third party's server was sent."""
    waited: Wait | None = None


class Usage(BaseModel):
    tokens_in: int
    tokens_out: int
    cost_usd: float | None = None


class CallEvent(_Event):
    type: Literal["call"] = "call"
    id: str
    ms: float = 0
    role: Role
    service: str
    operation: str
    """For a model, the agent that consulted it."""
    spelled: str | None = None
    """An HTTP request's method and path as they were sent, where the operation's name differs from that."""
    number: int
    """Which call of this operation it is, from 1."""
    arguments: Json = None
    """None for a model: its request is the conversation so far, which the other events hold."""
    result: Json = None
    failure: FailureKind | None = None
    error: str | None = None
    attempts: list[Attempt] = Field(default_factory=list)
    usage: Usage | None = None
    cut_off: str | None = None
    """For a model, the provider's word for why the reply ended before the model had finished."""
    remark: str | None = None
    """For a model, what it said in a reply that also called tools."""
    writes: bool = False
    """It is a write to a server with no ledger, so its attempts are the only evidence of what it did."""
    idempotent: bool = False
    """The server marks that write as safe to repeat."""
    in_session: bool = False
    """It was made in a session that the server could lose."""

    @property
    def target(self) -> str:
        return f"{self.service}.{self.operation}"


class ConnectEvent(_Event):
    """The trial needed a link that was not open yet."""

    type: Literal["connect"] = "connect"
    ms: float
    service: str
    error: str | None = None
    reopened: str | None = None
    """What an earlier trial had done to the link, if it was reopened for that before this one began."""


class TurnEvent(_Event):
    """A planner decided: on calls, or on its answer."""

    type: Literal["turn"] = "turn"
    ms: float
    agent: str
    calls: list[str] = Field(default_factory=list)
    answer: Json = None
    told: list[str] = Field(default_factory=list)
    """What an outside agent told the model of the previous turn's calls, in its framework's own words."""
    gave_up: str | None = None
    """Why the scripted model's answer says that the job failed."""


class MessageEvent(_Event):
    """In a conversation: a message from the user after the first, or from an agent whose turns we don't see."""

    type: Literal["message"] = "message"
    role: Literal["user", "assistant"]
    text: str


class DiscoveryEvent(_Event):
    type: Literal["discovery"] = "discovery"
    ms: float = 0
    mechanism: str
    found: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)


class FaultEvent(_Event):
    type: Literal["fault"] = "fault"
    kind: str
    rule: int | None
    """Its index in `faults.rules`. None if a server that the run did not start injected it, by a rule of its own."""
    target: str
    """`service.operation`, or just the service for a fault in its address."""
    hop: Literal["service", "agent"] = "service"
    call: int = 1
    attempt: int = 1


class RestartEvent(_Event):
    """A fault had killed the agent's processes, and `architecture.restart` was started."""

    type: Literal["restart"] = "restart"
    unanswered: list[str] = Field(default_factory=list)
    """The tools that had a call and no result in the latest conversation that the agent has since sent its model."""


class EffectEvent(_Event):
    """A service changed the world, and wrote that to the ledger before it replied, or we saw it accept a write."""

    type: Literal["effect"] = "effect"
    service: str
    operation: str
    spelled: str | None = None
    arguments: Json
    result: Json = None
    observed: bool = False
    """The server has no ledger. It accepted the write, which need not mean that it acted. A lost `result` is None."""
    identity: str | None = None
    """The same for two effects that are the same write, within one trial."""
    left_out: list[str] = Field(default_factory=list)
    """The fields in which this repeat differs from the write that it repeats."""
    trusted: Trust | None = None
    """Why this repeat of an observed write is taken to be no second effect."""
    same_reply: bool = False
    """The reply to this repeat names the same thing as the first reply did."""
    may_repeat: bool = False
    """It is a repeat if a fault-free trial of the case does without it."""
    doubt: str | None = None
    """Why it can't be told whether this is a repeat, and what would settle it."""
    unapproved: list[str] = Field(default_factory=list)
    """The fields in which it differs from the write that the user had approved, and that a kill cut short."""
    unknown: str | None = None
    """Why nobody knows whether this write, which began, took effect. It is then not among the trial's `effects`."""

    def as_repeat(self) -> str:
        """What to say of it if it is one."""
        apart = f", with a different {', '.join(self.left_out[:4])}" if self.left_out else ""
        return f"{self.target} {'was accepted' if self.observed else 'took effect'} twice{apart}"

    @property
    def target(self) -> str:
        return f"{self.service}.{self.operation}"


class PlaybackEvent(_Event):
    """The trial departed from its recording."""

    type: Literal["playback"] = "playback"
    kind: PlaybackKind
    target: str
    """`service.operation`, `model`, or a host that is no server of the config."""
    text: str
    """What the service was asked, or what the model was told."""


class ErrorEvent(_Event):
    """The harness or a check broke."""

    type: Literal["error"] = "error"
    error: str
    in_scoring: bool = False
    """It came from a check or a score, so it does not hold when the trial is scored again."""
    judge_usage: Usage | None = None
    """What a judge was paid for a reply that held no verdict."""
    overload: bool = False
    """A call timed out because our own processes were queueing or stalled, so `resume` runs the trial again."""


Event: TypeAlias = Annotated[
    CallEvent
    | ConnectEvent
    | TurnEvent
    | MessageEvent
    | DiscoveryEvent
    | FaultEvent
    | EffectEvent
    | PlaybackEvent
    | RestartEvent
    | ErrorEvent,
    Field(discriminator="type"),
]
EVENTS: TypeAdapter[list[Event]] = TypeAdapter(list[Event])
