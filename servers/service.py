"""The first release's import path for services. New code imports these names from `windtunnel`."""

from windtunnel.core.errors import Failure, Refusal
from windtunnel.core.operation import Operation
from windtunnel.core.service import Handler, Service
from windtunnel.core.trial.state import Trial

__all__ = ["Failure", "Handler", "Operation", "Refusal", "Service", "Trial"]
