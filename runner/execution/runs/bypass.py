"""Noticing that a deployed agent does not come through the proxy. It would meet no fault, and pass for that reason."""

from collections.abc import Collection, Mapping

from windtunnel.core.errors import SetupError
from windtunnel.runner.results.records import TrialRecord


class BypassCheck:
    """A case may need no call, so trials are held back until one has come through, or every case has been tried."""

    def __init__(self, ports: Mapping[str, int], cases: Collection[str], *, has_come: bool) -> None:
        self._ports = ports
        self._cases = set(cases)
        self._has_come = has_come or not ports
        self._held: list[TrialRecord] = []

    def release(self, trial: TrialRecord) -> list[TrialRecord]:
        """The trials that may now be counted."""
        self._held.append(trial)
        self._has_come |= bool(trial.traffic and trial.traffic.reached)
        if self._has_come:
            released, self._held = self._held, []
            return released
        if self._cases <= {each.case for each in self._held}:
            self.finish()
        return []

    def finish(self) -> None:
        if self._held:
            places = ", ".join(f"127.0.0.1:{port} for {name}" for name, port in self._ports.items())
            raise SetupError(f"The agent never came through the proxy, so nothing was tested. Point it at {places}.")
