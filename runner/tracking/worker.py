"""The life of the child process that talks to MLflow: it does what the tracker asks, and shows signs of life."""

import signal
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

from windtunnel.runner.tracking.store import StoreFailed, TracesRefused, lean_imports, root_cause


def work(descriptor: int, *, with_sql: bool) -> None:
    connection = Connection(descriptor)
    with lean_imports():
        from windtunnel.runner.tracking.uploader import Uploader

        if with_sql:  # MLflow would import it at the first request, while the runner waits.
            import_module("mlflow.store.tracking.sqlalchemy_store")

    def alive(extra_seconds: float) -> None:
        """It raises if the runner has stopped listening, which ends the upload."""
        connection.send(("working", extra_seconds))

    uploaders: dict[str, Uploader] = {}
    with suppress(EOFError, OSError):  # The runner has ended, in whatever way.
        while True:
            action, uri, *arguments = connection.recv()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # From now on there may be runs to close.
            try:
                alive(0)
                if uri not in uploaders:
                    uploaders[uri] = Uploader(uri, alive)
                connection.send(("done", getattr(uploaders[uri], action)(*arguments)))
            except TracesRefused as error:
                connection.send(("failed", error))
            except Exception as error:
                connection.send(("failed", StoreFailed(root_cause(error))))
    for uploader in uploaders.values():
        uploader.abandon()
