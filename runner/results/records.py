"""The stored formats: a line of `trials.jsonl`, and `summary.json`.

Every later release must open them. A field may be added, with a default; none may be renamed or removed.
"""

import re
from collections.abc import Sequence
from typing import Literal, TypeAlias

from pydantic import BaseModel, Field, SerializeAsAny

from windtunnel.core.base import Json
from windtunnel.core.check import Verdict
from windtunnel.core.errors import Ending
from windtunnel.core.events import CallEvent, EffectEvent, Event, FaultEvent, PlaybackEvent, PlaybackKind, Usage
from windtunnel.core.planner import Message
from windtunnel.core.proxy import Traffic, Unseen
from windtunnel.runner.config.gate import Gate

FORMAT = 1

Outcome: TypeAlias = Literal["passed", "failed", "error"]
Status: TypeAlias = Literal[
    "pending",  # not begun
    "running",  # or killed before it could say otherwise
    "complete",
    "incomplete",  # stopped early, for the summary's `reason`
    "interrupted",
    "skipped",  # it would measure nothing
    "setup_failed",
]


Moment: TypeAlias = Literal["before", "after", "expected"]


class Probe(BaseModel):
    """A fault-free read of a service, made for a check when the trial had ended, or for the scenario's `state`."""

    call: str
    arguments: Json
    result: Json = None
    error: str | None = None
    state: Moment | None = None


class TrialRecord(BaseModel):
    id: str
    """`<case>/<repeat>`."""
    case: str
    repeat: int
    request_id: str
    """The token that followed the trial through every hop."""
    started: float
    """Seconds since the epoch."""
    outcome: Outcome
    request: str = ""
    answer: Json = None
    transcript: list[Message] = Field(default_factory=list)
    """Empty if the user sent only the request."""
    user_usages: list[Usage] = Field(default_factory=list)
    """Of each reply of a simulated user's model."""
    error: str | None = None
    """Why the agent reached no answer, or what broke."""
    gave_up: str | None = None
    """Why the agent reached no answer, whatever else broke."""
    ending: Ending | None = None
    """How that came about, if the agent did not stop of its own accord."""
    probes: list[Probe] = Field(default_factory=list)
    state_changed: bool | None = None
    """Whether any two reads of `state` differ, which the clipped copies in `probes` may not show."""
    closing_status: str | None = None
    """Kept apart from `answer`, which may be clipped, or be only the JSON in what the agent said."""
    claims_done: bool | None = None
    judged_claim: Verdict | None = None
    """If a judge decided `claims_done`."""
    claims_failed: bool | None = None
    """Whether the agent said that it had failed, which "unsure" and "partly" do not say. None if that is unknown."""
    judged_failure: Verdict | None = None
    """If a judge decided `claims_failed`."""
    made_every_write: bool | None = None
    """Of the case's fault-free trial, if the run has one."""
    status_missing: bool = False
    """`claims_done` is unknown, because it needs a closing status and the answer has none."""
    checks: list[Verdict] = Field(default_factory=list)
    check_doubts: dict[str, str] = Field(default_factory=dict)
    """For each check that would fail if the writes that `effects` leaves out were counted, why they are left out."""
    scores: dict[str, float] = Field(default_factory=dict)
    effects: list[EffectEvent] = Field(default_factory=list)
    faults: list[FaultEvent] = Field(default_factory=list)
    """`effects` and `faults` repeat those events, for readers that want no more."""
    is_assessed: bool = False
    """Its effects were related to each other by today's rules, unlike those that an older release stored."""
    traffic: Traffic | None = None
    """Only in a run with `listen` ports."""
    unseen: dict[str, Unseen] = Field(default_factory=dict)
    """By `host:port`, what an outside agent connected to that is in no event."""
    latency_ms: float
    left_out: list[tuple[float, float]] = Field(default_factory=list)
    """The waits for a provider or a simulated user, in real ms since `started`. Every other time here omits them."""
    events: list[SerializeAsAny[Event]] = Field(default_factory=list)
    """In order of `at_ms`. Written as a union, they would take twice as long."""

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def overloaded(self) -> bool:
        return self.outcome == "error" and any(event.type == "error" and event.overload for event in self.events)

    @property
    def calls(self) -> list[CallEvent]:
        """On every hop, the model's included. Most metrics ask, and a type is quicker to read than a model's field."""
        return [event for event in self.events if type(event) is CallEvent]

    def playback(self, kind: PlaybackKind) -> list[PlaybackEvent]:
        """Where it departed from its recording in this way."""
        return [event for event in self.events if event.type == "playback" and event.kind == kind]

    def verdicts(self) -> list[Verdict]:
        """Of the checks, and of a judge of `claims_done`."""
        return [*self.checks, *filter(None, [self.judged_claim, self.judged_failure])]

    def why(self) -> str:
        """Why it did not pass."""
        reasons = [f"{check.label}: {check.reason}" for check in self.checks if not check.passed]
        return self.error or next(iter(reasons if self.checks else self.harms()), "")

    def harms(self) -> list[str]:
        """What fails a trial that has no checks."""
        changed = (each for each in self.made() if each.unapproved)
        return [
            *(each.as_repeat() for each in self.repeats() if not each.trusted),
            *(f"{each.target} differs from the approved write in {', '.join(each.unapproved)}" for each in changed),
        ]

    def made(self) -> list[EffectEvent]:
        """Each effect, in the ledger or observed, but for repeats that the server is taken to have ignored."""
        return [each for each in self._effects() if not each.trusted]

    def _effects(self) -> list[EffectEvent]:
        return [event for event in self.events if type(event) is EffectEvent and not event.unknown] or self.effects

    def doubtful(self) -> list[EffectEvent]:
        """The writes of which this trial alone can't show whether they were repeats."""
        return [event for event in self.events if type(event) is EffectEvent and event.doubt]

    def doubts(self) -> list[str]:
        return list(dict.fromkeys(str(each.doubt) for each in self.doubtful()))

    def seems_done_once(self) -> bool:
        """Whether a server that accepted a write twice acted once, going by its replies or by a check on a read."""
        repeats = [each for each in self.repeats() if not each.trusted]
        reads = [check.passed for check in self.checks if re.search(r"\b(probe|state)\b", check.reason)]
        is_read = bool(self.probes and reads) and all(reads) and self.state_changed is not False
        return bool(repeats) and all(each.observed and (each.same_reply or is_read) for each in repeats)

    def repeats(self) -> list[EffectEvent]:
        """Each effect, in the ledger or observed, that is the same as an earlier one."""
        first: dict[object, EffectEvent] = {}
        return [each for each in self._effects() if each.trusted or first.setdefault(each.identity, each) is not each]

    def done_twice(self) -> list[str]:
        """The operations that took effect more than once for the same write, by the ledger."""
        return sorted({each.target for each in self.repeats() if not each.observed})

    def accepted_twice(self) -> list[str]:
        """The operations of which a server with no ledger accepted the same write more than once."""
        return sorted({each.target for each in self.repeats() if each.observed and not each.trusted})


class Caveat(BaseModel, frozen=True):
    """What a reader of a run's numbers should bear in mind."""

    kind: str
    text: str
    warns: bool = True
    """The numbers may not mean what they seem to. If not, it is a note on how to read them."""

    def __str__(self) -> str:
        return self.text


class Conditions(BaseModel):
    """What a run learned outside its trials."""

    has_ledger: bool = False
    """Some operation wrote its effects to the ledger, so that a lack of duplicates means something."""
    off_ledger: list[str] = Field(default_factory=list)
    """Services that may have effects, and have no ledger."""
    observes_writes: bool = False
    """We watched those services' writes, so that a lack of repeats means something."""
    write_globs: dict[str, list[str]] = Field(default_factory=dict)
    """The `writes` of each HTTP API, which lists no operations that they could be checked against beforehand."""
    sees_effects: bool | None = None
    """Something that the agent calls could show an effect to a check. None in an older folder."""
    checks_read_effects: bool = False
    proxied: bool = False
    """An outside agent was to call the services, through the proxy."""
    shared_servers: list[str] = Field(default_factory=list)
    """Those of them that keep what one trial wrote for the next."""
    can_be_fresh: list[str] = Field(default_factory=list)
    """The servers that could have `fresh: trial`. The others can only be reset."""
    protocol_unused: bool = False
    """The agent called nothing that we host, so the `protocol` option had no bearing."""
    protocol_versions: dict[str, str] = Field(default_factory=dict)
    """The revision that each link negotiated."""
    connect_ms_mean: float | None = None
    harness_lag_p99_ms: float | None = None
    parallel_jobs: bool = False
    """A launcher may have run other jobs beside this one."""
    concurrency: int = 1
    expects_faults: bool = False
    """Some rule has a rate above 0."""
    deterministic: bool = False
    """A written plan decided the calls, and each fault fired always or never."""
    self_contained: bool = False
    """Only our own simulated services took part, and they have no chance of their own in them."""
    sources: dict[str, str] = Field(default_factory=dict)
    """The hash of each of the user's files that the trials ran on."""
    explores: bool = False
    """Each trial met another fault, so their times mean nothing."""
    sequential: bool = False
    """Its results decided how many trials it has, so its intervals and tests must be those that allow for that."""
    run_again: list[str] = Field(default_factory=list)
    """The trials that met overload, and that `resume` took out."""
    caveats: list[Caveat] = Field(default_factory=list)
    """Those that follow from the set-up."""

    def carry_on_from(self, earlier: "Conditions") -> None:
        """Keep what a launcher noted, and what held for the trials before a `resume`."""
        self.parallel_jobs, self.run_again = earlier.parallel_jobs, earlier.run_again
        self.sequential = earlier.sequential
        self.caveats = list(dict.fromkeys([*earlier.caveats, *self.caveats]))
        self.note_lag(earlier.harness_lag_p99_ms)

    def note_lag(self, p99_ms: float | None) -> None:
        """Of a run in several parts, the worst part's counts."""
        if p99_ms is not None:
            self.harness_lag_p99_ms = max(p99_ms, self.harness_lag_p99_ms or 0)

    def set_faults(self, rates: Sequence[float], *, follows_plan: bool) -> None:
        self.expects_faults = any(rates)
        self.deterministic = follows_plan and all(rate in (0, 1) for rate in rates)


class Summary(BaseModel):
    format: int = FORMAT
    status: Status = "pending"
    reason: str | None = None
    key: str = Field(pattern=r"^\w+$")
    """Unique to the run, and the same after `resume`."""
    name: str
    """The MLflow experiment."""
    label: str
    """Short, and in a sweep different for each run."""
    experiment: str = ""
    """The name of the experiment's file, without the suffixes."""
    choices: dict[str, str]
    """The option of each group."""
    swept: dict[str, str] = Field(default_factory=dict)
    """In a sweep, the value of each swept key."""
    unswept: str = ""
    """In a sweep, the other settings that differ from the defaults, such as `seed=3`."""
    planner: str
    """Says so if the results come from a rule-based planner and not a language model."""
    delegated: bool | None = None
    """One agent was handed the whole job, which decides what checks see as `calls`. None in an older folder."""
    planned: int
    """How many trials a complete run has."""
    conditions: Conditions = Field(default_factory=Conditions)
    mlflow_run_id: str | None = None
    tracking_uri: str | None = None
    """Its MLflow store, without credentials, so that `resume` finds it from any folder."""
    uploaded: bool = False
    """MLflow has the run as it now stands."""
    metrics: dict[str, int | float] = Field(default_factory=dict)
    failed_gates: list[str] = Field(default_factory=list)
    unmeasured_gates: list[str] = Field(default_factory=list)
    """Gates on a metric that the run does not have, or on harm where no call came through the proxy."""
    unjudged_gates: dict[str, str] = Field(default_factory=dict)
    """By metric, why a gate can't be judged, and what would settle it."""
    gates: dict[str, Gate] = Field(default_factory=dict)
    caveats: list[Caveat] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    """The text of each caveat that warns."""
    config_warnings: list[str] = Field(default_factory=list)
    """What looked like a mistake when the config was read."""
    check_hashes: dict[str, str] = Field(default_factory=dict)
    """Of each check's source, so that `rescore` can tell whether a Python check's file was edited."""
    rescored_from: str | None = None
    """The folder whose trials these are, if they were scored again."""
    rescoring: bool = False
    """Some of that folder's trials are still to be scored, so `resume` scores them and runs none."""

    def open_gates(self) -> dict[str, str]:
        """Each gate that neither passed nor failed, and why."""
        return dict.fromkeys(self.unmeasured_gates, "this run has no such metric.") | self.unjudged_gates


class SweepSummary(BaseModel):
    """`sweep.json`. Each job is a run in a subfolder."""

    format: int = FORMAT
    key: str = Field(pattern=r"^\w+$")
    name: str
    jobs: list[str]
    rounds: bool = False
    until: Literal["decided"] | None = None
    """`rounds` and `until` are kept here, so that each run's saved config can be run alone."""
    stopped_at: int | None = None
    """The number of repeats at which `until` stopped it."""
    mlflow_run_id: str | None = None
