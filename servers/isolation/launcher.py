"""The program that runs a command in isolation, and stands in for it: same streams, same signals, same exit status.

The launcher stays outside the namespaces, and relays the network. Inside, process 1 builds the file tree and starts
the command. It exits when the command ends or the launcher is killed, and the kernel then kills all that is left.
"""

import json
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from windtunnel.servers.isolation import linux
from windtunnel.servers.isolation.mounts import Tree
from windtunnel.servers.isolation.network import Address, Loopback, Relay

FAILED = 125
"""The exit status when isolation could not be set up, as with `env` and `docker run`."""
CANT_RUN = 127
FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
KEPT_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 10}
"""Root keeps its rights over files, users, signals and low ports. It loses the right to change the mounts."""


class Plan(NamedTuple):
    store: str
    throwaway: list[str]
    hidden: list[str]
    writable: list[str]
    routes: list[tuple[Address, Address]] | None


def main() -> NoReturn:
    plan, words = Plan(*json.loads(sys.argv[1])), sys.argv[2:]
    signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)  # They wait until there is a command to get them.
    _exit_after(lambda: _launch(plan, words))


def _exit_after(job: Callable[[], object]) -> NoReturn:
    try:
        job()
    except OSError as error:
        print(f"windtunnel: can't isolate the command: {error.filename or ''}: {error.strerror}", file=sys.stderr)
        os._exit(FAILED)
    os._exit(0)


def _fork(job: Callable[[], object]) -> int:
    return os.fork() or _exit_after(job)


def _launch(plan: Plan, words: list[str]) -> None:
    channel, inner = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def unshare() -> None:
        channel.close()
        own_network = 0 if plan.routes is None else linux.NEW_NETWORK
        linux.call("unshare", linux.NEW_USERS | linux.NEW_MOUNTS | linux.NEW_PIDS | linux.NEW_IPC | own_network)
        inner.send(b"unshared")
        if inner.recv(16):
            _fork(lambda: _be_init(plan, words, inner))

    def receive() -> tuple[bytes, list[int]]:
        message, descriptors, _, _ = socket.recv_fds(channel, 16, 1)
        if not message:  # The process inside has said why.
            os._exit(FAILED)
        return message, descriptors

    def forward(number: int, _: object) -> None:
        with suppress(OSError):
            channel.send(bytes([number]))

    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)  # Process 1 becomes our child when its parent exits.
    child = _fork(unshare)
    inner.close()
    receive()
    _map_users(child)
    channel.send(b"mapped")
    listeners = [(socket.socket(fileno=receive()[1][0]), (host, port)) for _, (host, port) in plan.routes or ()]
    relay = Relay(listeners)
    _release_streams()
    for number in FORWARDED:
        signal.signal(number, forward)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED)
    status = int(receive()[0])
    with suppress(ChildProcessError):
        while True:  # Process 1 can be reaped only when every other process inside has gone.
            os.wait()
    relay.drain()
    _exit_as(status)


def _map_users(pid: int) -> None:
    """An ordinary user may map only itself. Root maps every user, or it could not read their files."""
    process = Path(f"/proc/{pid}")
    if os.geteuid():
        (process / "setgroups").write_text("deny")
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
        lines = [f"{own} {own} 1"] if os.geteuid() else [f"{first} {first} {size}" for first, _, size in ranges]
        (process / name).write_text("\n".join(lines))


def _be_init(plan: Plan, words: list[str], channel: socket.socket) -> None:
    cwd = Path.cwd()
    tree = Tree(Path(plan.store), [Path(each) for each in plan.throwaway])
    if plan.routes is None:
        tree.share_sockets()
    else:
        loopback = Loopback()
        for inside, _ in plan.routes:
            with loopback.listen(*inside) as listener:
                socket.send_fds(channel, [b"listener"], [listener.fileno()])
        tree.replace(Path("/etc/hosts"), loopback.hosts_file())
    for folder in plan.hidden:
        tree.hide(Path(folder))
    for folder in plan.writable:
        tree.share(Path(folder))
    tree.enter()
    os.chdir(cwd)
    # Python may have added to its own environment, so the command gets the one that the launcher was given.
    pairs = (each.partition(b"=") for each in Path("/proc/self/environ").read_bytes().split(b"\0"))
    env = {name: value for name, _, value in pairs if name}
    linux.prctl(linux.PR_SET_DUMPABLE, 0)  # Our entries in /proc lead to real files.
    os.setsid()  # or a signal to its own process group would reach the caller
    command = _fork(lambda: _execute(words, env))
    _release_streams()
    threading.Thread(target=_obey, args=(channel,), daemon=True).start()
    while (ended := os.wait())[0] != command:
        pass
    channel.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))


def _obey(channel: socket.socket) -> NoReturn:
    """Pass the launcher's signals to the command's process group, and exit when the launcher has gone."""
    with suppress(OSError):
        while number := channel.recv(1):
            os.kill(0, number[0])
    os._exit(0)


def _execute(words: list[str], env: dict[bytes, bytes]) -> NoReturn:
    last = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
    for capability in set(range(last + 1)) - KEPT_CAPABILITIES:
        linux.prctl(linux.PR_CAPBSET_DROP, capability)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):  # Python has changed these.
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED)
    try:
        os.execvpe(words[0], words, env)
    except OSError as error:
        print(f"can't run {words[0]}: {error.strerror}", file=sys.stderr)
        os._exit(CANT_RUN)


def _release_streams() -> None:
    """When the command closes its input or output, the caller must see that."""
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)


def _exit_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)
