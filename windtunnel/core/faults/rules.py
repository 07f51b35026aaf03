"""Which faults fire. The same seed gives the same faults on every protocol, at any concurrency, in any order."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from windtunnel.core.base import Amount, Component, Count, Json, one_of
from windtunnel.core.errors import suggestion
from windtunnel.core.events import Role
from windtunnel.core.faults.kinds import KINDS, Fault, WrongResult

RESERVED_NAMES = ("registry", "model")
"""Faults strike these two only when they are named."""


def chance(*key: object) -> float:
    """A number in [0, 1) that depends on the key alone."""
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=6).digest()) / 2**48


@dataclass(frozen=True)
class Site:
    """A place where a fault could fire."""

    service: str
    operation: str | None
    """None for a look-up of the service."""
    role: Role = "service"
    call: int = 1
    attempt: int = 1
    spelled: "Site | None" = None
    """The same place by an HTTP request's own path, for a rule that names that and not the operation."""

    @property
    def target(self) -> str:
        return self.service if self.operation is None else f"{self.service}.{self.operation}"


class Rule(Component):
    model_config = ConfigDict(serialize_by_alias=True)

    kind: Annotated[str, one_of(KINDS)]
    form: str | None = Field(None, alias="as")
    """What the caller meets: close, hang or 504 for a missing reply, and empty, html or huge for a wrong one."""
    result: Json = None
    """What `wrong_result` puts in place of the server's own."""
    rate: float = Field(1, strict=True, ge=0, le=1)
    target: str | None = None
    """A glob on `service.operation`, or a service. By default all the scenario's services, but not `registry` or
    `model`, which must be named."""
    hop: Literal["service", "agent"] = "service"
    """With an agent between the caller and the service, which of the two hops is struck."""
    attempts: list[Count] | None = Field(None, min_length=1)
    """Strike only these attempts at a call."""
    calls: list[Count] | None = Field(None, min_length=1)
    """Strike only these calls of an operation, or look-ups of a service."""
    seconds: Amount = 0.2
    """The delay of `latency`, and the Retry-After of `rate_limit`."""

    @property
    def fault(self) -> Fault:
        return KINDS[self.kind](self.seconds, self.form, self.result)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        kind = KINDS[self.kind]
        if self.form is not None and self.form not in kind.forms:
            choices = suggestion(self.form, kind.forms) if kind.forms else "It has only one form."
            raise ValueError(f"{self.kind} has no form `as: {self.form}`. {choices}")
        if self.result is not None and (kind is not WrongResult or self.form):
            raise ValueError("`result` is for wrong_result, in place of `as`")
        if kind.look_up and (self.attempts or self.hop == "agent"):
            raise ValueError(f"{self.kind} strikes a look-up, which has no attempts or hops")
        if kind.look_up == "address" and self.calls:
            raise ValueError(f"{self.kind} holds for a whole trial, so it has no calls")
        return self

    def aims_at(self, site: Site) -> bool:
        """Whether the rule's target and hop cover the site, whatever its rate and numbers."""
        if (KINDS[self.kind].look_up is None) == (site.operation is None):
            return False
        if (self.hop == "agent") != (site.role == "agent"):
            return False
        target = self.target or "*"
        if site.service in RESERVED_NAMES and target.partition(".")[0] != site.service:
            return False
        if site.operation is None:
            return fnmatchcase(site.service, target.removesuffix(".*"))
        return fnmatchcase(site.target, target) or ("." not in target and fnmatchcase(site.service, target))


class Faults(Component):
    rules: list[Rule] = Field(default_factory=list)

    def firing(self, seed: int, case: str, repeat: int, site: Site) -> Iterator[tuple[int, Rule]]:
        """Each rule that fires at the site, with its index.

        The rate is not in the hash, so a fault that fires at 10% also fires at 30%.
        """
        for index, rule in enumerate(self.rules):
            place = site.spelled if site.spelled and not rule.aims_at(site) else site
            if (
                rule.aims_at(place)
                and place.call in (rule.calls or [place.call])
                and place.attempt in (rule.attempts or [place.attempt])
                and chance(seed, case, repeat, index, place.target, place.call, place.attempt) < rule.rate
            ):
                yield index, rule
