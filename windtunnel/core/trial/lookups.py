"""Faults in discovery. The caller applies them to what a look-up returned, so they work on any registry and on mDNS."""

from dataclasses import replace

from windtunnel.core.faults.kinds import LookUp
from windtunnel.core.faults.rules import Site
from windtunnel.core.link import Address
from windtunnel.core.trial.state import Trial


def look_up_fails(trial: Trial, service: str, stage: LookUp) -> bool:
    if trial.setup.servers and service not in trial.setup.servers:
        return False  # Hiding an entry that nobody needs would count as a fault and test nothing.
    site = Site(service, None, call=trial.log.next_call(stage, service))
    return bool(trial.injector.strike(site, lambda fault: fault.look_up == stage))


def has_moved(trial: Trial, address: Address) -> bool:
    """Whether the service has left this address for the length of this trial."""
    if address.moved_url in (None, address.url):
        return False
    if address.name not in trial.injector.moved:
        struck = trial.injector.strike(Site(address.name, None), lambda fault: fault.look_up == "address")
        trial.injector.moved[address.name] = bool(struck)
    return trial.injector.moved[address.name]


def as_looked_up(trial: Trial, address: Address) -> Address:
    """The address that a look-up gives now: a dead one, the new one, or the usual one."""
    if address.url.startswith("http") and look_up_fails(trial, address.name, "entry"):
        return Address(address.name, address.transport, trial.network.directory.dead_url)
    return replace(address, url=address.moved_url) if address.moved_url and has_moved(trial, address) else address
