import sys

from tests.external.support import against


def unchanged(servers, source, *rules, env=None, **settings):
    """An experiment whose agent is Python source that is told nothing of the proxy."""
    architecture = {"command": [sys.executable, "-c", source], "env": env or {}}
    return against(servers, "", *rules, **settings) | {"architecture": architecture}


def operations(trial):
    return [call.target for call in trial.calls]
