"""Rules that fire in one exact place, whatever the seed."""

import glob
from collections.abc import Iterable

from windtunnel.core.errors import SetupError
from windtunnel.core.events import FaultEvent
from windtunnel.core.faults.kinds import KINDS
from windtunnel.core.faults.rules import Faults, Rule, Site


def pin(kind: str, site: Site) -> Rule:
    look_up = KINDS[kind].look_up
    return Rule(
        kind=kind,
        target=glob.escape(site.target),
        hop="agent" if site.role == "agent" else "service",
        calls=None if look_up == "address" else [site.call],
        attempts=None if look_up else [site.attempt],
    )


def as_fired(fired: Iterable[FaultEvent], source: Faults | None = None) -> Faults:
    """Rules for exactly these faults, with the options of the rules in `source` that fired them."""
    rules = []
    for fault in fired:
        service, _, operation = fault.target.partition(".")
        rule = pin(fault.kind, Site(service, operation or None, fault.hop, fault.call, fault.attempt))
        if source:
            if fault.rule is None:
                raise SetupError("The trial can't be shrunk: it meets faults that a server injects by its own rules.")
            original = source.rules[fault.rule]
            rule = rule.model_copy(update={key: getattr(original, key) for key in ("seconds", "form", "result")})
        rules.append(rule)
    return Faults(rules=rules)
