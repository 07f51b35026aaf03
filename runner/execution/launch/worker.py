"""A worker's task: one run, in the driver's folder (joblib) or in a scratch copy of it (Ray)."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from windtunnel.core.errors import SetupError, describe
from windtunnel.core.processes.supervisor import temporary_folder
from windtunnel.runner.config.env_file import load_env_file
from windtunnel.runner.config.jobs import saved_job
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.launch.messages import Ask, Begin, End, Progress, RunCopy
from windtunnel.runner.execution.runs.environment import check_before_starting
from windtunnel.runner.execution.runs.run import execute
from windtunnel.runner.results.folder import RunFolder
from windtunnel.runner.results.records import Summary

SEND_SECONDS = 1
"""How often a node sends its new trials home, and so how much work its death can cost."""


def work_in_place(driver: Ask, job: int) -> None:
    begin = Begin(job, secrets.token_hex(8))
    if order := driver(begin):
        problem = None
        try:
            load_env_file()  # Its secrets are to be blanked here too.
            execute(*order)
        except Exception as error:
            problem = describe(error)
        driver(End(job, begin.worker, problem=problem))


def work_in_scratch(driver: Ask, job: int, address: str) -> None:
    begin = Begin(job, secrets.token_hex(8))
    if run_copy := driver(begin):
        where = f"On the node {socket.gethostname()} ({address}): "
        try:
            summary = _run(run_copy, driver, begin)
        except Exception as error:
            driver(End(job, begin.worker, problem=where + Scrubber()(describe(error))))
        else:
            summary.reason = summary.reason and where + summary.reason
            driver(End(job, begin.worker, summary))


def _run(run_copy: RunCopy, driver: Ask, begin: Begin) -> Summary:
    if (ours := version("agent-windtunnel")) != run_copy.version:
        raise SetupError(f"Windtunnel is {ours} here and {run_copy.version} on the driver. Install the same on both.")
    load_env_file()
    with temporary_folder() as scratch:
        run = RunFolder(scratch)
        config = _unpack(run_copy, run)
        check_before_starting(config)
        with _sending_trials(run, driver, begin):
            execute(run, config)
        return run.summary()


def _unpack(run_copy: RunCopy, run: RunFolder) -> RunConfig:
    run.config_file.write_bytes(run_copy.config)
    run.trials_file.write_bytes(run_copy.trials)
    run.save(run_copy.summary)
    budget = "null" if run_copy.budget is None else run_copy.budget
    # The tracking URI may name a password that only the driver has.
    words = ["tracking.uri=null", f"budget={budget}", f"repeats={run_copy.repeats}"]
    try:
        return saved_job(run.config_file, words, trust=True).config
    except SetupError as error:
        raise SetupError(str(error).replace(str(run.config_file), run.config_file.name)) from None


@contextmanager
def _sending_trials(run: RunFolder, driver: Ask, begin: Begin) -> Iterator[None]:
    sent, ended = run.trials_file.stat().st_size, threading.Event()

    def send() -> None:
        nonlocal sent
        with run.trials_file.open("rb") as file:
            file.seek(sent)
            lines = whole_lines(file.read())
        if lines:
            driver(Progress(begin.job, begin.worker, sent, lines, run.summary().conditions))
            sent += len(lines)

    def keep_sending() -> None:
        while not ended.wait(SEND_SECONDS):
            send()

    sender = threading.Thread(target=keep_sending, daemon=True)
    sender.start()
    try:
        yield
    finally:
        ended.set()
        sender.join()
        send()


def whole_lines(text: bytes) -> bytes:
    return text[: text.rfind(b"\n") + 1]
