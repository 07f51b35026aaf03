"""Calling a service as a host would, and reading a trial's verdicts."""

import asyncio

from windtunnel.core.settings.server import Server
from windtunnel.servers.hosting.catalog import load


def client(**server):
    handlers = load(Server(**server)).handlers
    return lambda operation, **arguments: asyncio.run(handlers[operation].run(arguments, None))


def failed_checks(trial):
    return {verdict.name for verdict in trial.checks if not verdict.passed}
