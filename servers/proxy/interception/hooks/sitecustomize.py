"""Python's start-up hook: it leads each TCP connection that the tap wants to the tap, and trusts the run's CA.

It runs in the agent's own interpreter, which may be as old as 3.8, so it uses only the standard library.
"""

# mypy: ignore-errors
# ruff: noqa: PTH120, PTH123, PTH202 (pathlib is slow to import)
import importlib.util
import json
import os
import sys

SETTINGS = "WINDTUNNEL_HOOKS"
MAX_OWN_CA_BYTES = 100_000
"""A larger file is a bundle of the public authorities, which the tap has too."""
encoded = os.environ.get(SETTINGS)
settings = json.loads(encoded or "{}")


class Resolved(str):
    """An IP address that remembers the name that it was looked up for."""

    name = ""

    def __reduce__(self):
        return str, (str(self),)


def tell(line):
    """Send the tap a line, and return whether it says yes."""
    connection = importlib.import_module("_socket").socket()
    try:
        connection.settimeout(None)
        connection.connect(("127.0.0.1", settings["port"]))
        connection.sendall(f"{line}\r\n\r\n".encode())
        return connection.recv(1) == b"1"
    finally:
        connection.close()


def patch_socket(socket):
    real_lookup, raw = socket.getaddrinfo, socket.SocketType
    names = {}  # by address, for clients that copy the text of one
    placeholders = {}  # by name, for hosts that only the tap knows

    def is_wanted(host, port):
        return tell(f"ASK {host} {port}")

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):
        name = host.decode() if isinstance(host, bytes) else getattr(host, "name", host)
        try:
            found = real_lookup(host, port, family, type, proto, flags)
        except socket.gaierror:
            if not name or flags & socket.AI_NUMERICHOST or family == socket.AF_INET6 or not is_wanted(name, port or 0):
                raise
            number = placeholders.setdefault(name, len(placeholders) + 1)
            found = real_lookup(f"240.0.{number // 256}.{number % 256}", port, socket.AF_INET, type, proto)
        return [(*each[:4], (remembered(each[4][0], name), *each[4][1:])) for each in found] if name else found

    def remembered(address, name):
        if name != address and not address.startswith(("127.", "::1")):
            names[address] = name
        resolved = Resolved(address)
        resolved.name = names.get(address, name) if name == address else name
        return resolved

    def diverted(connection, address):
        if connection.family not in (socket.AF_INET, socket.AF_INET6) or connection.type != socket.SOCK_STREAM:
            return False
        host, port = address[0].decode() if isinstance(address[0], bytes) else address[0], address[1]
        host = getattr(host, "name", None) or names.get(host, host) or "127.0.0.1"
        if (host, port) == ("127.0.0.1", settings["port"]) or not is_wanted(host, port):
            return False
        timeout = connection.gettimeout()
        raw.settimeout(connection, None)
        try:
            tap = "127.0.0.1" if connection.family == socket.AF_INET else "::ffff:127.0.0.1"
            raw.connect(connection, (tap, settings["port"]))
            raw.sendall(connection, f"TUNNEL {host} {port}\r\n\r\n".encode())
        finally:
            raw.settimeout(connection, timeout)
        return True

    socket.getaddrinfo = getaddrinfo
    socket.socket.connect = lambda self, address: None if diverted(self, address) else raw.connect(self, address)
    socket.socket.connect_ex = lambda self, address: 0 if diverted(self, address) else raw.connect_ex(self, address)


def patch_ssl(ssl):
    """A client may trust only a bundle of its own, as Stripe's does. The tap then verifies the real server with it."""
    load = ssl.SSLContext.load_verify_locations
    told = {}

    def load_verify_locations(context, cafile=None, capath=None, cadata=None):
        load(context, cafile, capath, cadata)
        own = cadata if isinstance(cadata, str) else ""
        if cafile and os.path.getsize(cafile) < MAX_OWN_CA_BYTES:
            with open(cafile, encoding="ascii", errors="ignore") as file:
                own += file.read()
        context.own_certificates = getattr(context, "own_certificates", "") + own

    def trusting(wrap, position):
        def wrapped(context, *args, **options):
            host = options.get("server_hostname") or (args[position] if len(args) > position else None)
            trust = [context.verify_mode != ssl.CERT_NONE, getattr(context, "own_certificates", "")]
            if host and trust != told.get(host, [True, ""]):
                tell(f"TRUST {os.fsdecode(host)} {json.dumps(trust)}")
                told[host] = trust
            if trust[0]:
                load(context, settings["certificate"])
            return wrap(context, *args, **options)

        return wrapped

    ssl.SSLContext.load_verify_locations = load_verify_locations
    ssl.SSLContext.wrap_socket = trusting(ssl.SSLContext.wrap_socket, 4)
    ssl.SSLContext.wrap_bio = trusting(ssl.SSLContext.wrap_bio, 3)


def for_child(env):
    """A child may be given an environment from scratch, as MCP's SDK gives a server on stdio."""
    env = {**settings["variables"], SETTINGS: encoded, **{os.fsdecode(name): env[name] for name in env}}
    for name, (ours, between) in settings["lists"].items():
        theirs = os.fsdecode(env.get(name, ""))
        env[name] = theirs if ours in theirs else between.join(filter(None, [ours, theirs]))
    return env


def patch_subprocess(subprocess):
    start = subprocess.Popen.__init__

    def started(self, *args, **options):
        if options.get("env") is not None:
            options["env"] = for_child(options["env"])
        start(self, *args, **options)

    started.__wrapped__ = start
    subprocess.Popen.__init__ = started


def patch_uvloop(uvloop):
    """Its connections are made in C, where no hook sees them."""
    uvloop.Loop = importlib.import_module("asyncio").SelectorEventLoop


def show_variables(_):
    """gevent has sockets of its own, so its clients need the proxy variables."""
    os.environ.update(settings["variables"])


def hide_variables():
    """Clients act differently behind a proxy: urllib3 repeats a POST that it otherwise would not.

    So the variables leave `os.environ`, and stay in the environment that native code reads and children inherit.
    """
    for name in settings["hidden"]:
        if os.environ.get(name) == settings["variables"][name]:
            os.putenv(name, os.environ.pop(name))
    execute = os.execve
    os.execve = lambda path, argv, env: execute(path, argv, for_child(env))


class AfterImport:
    """Patches each module as it is imported, so that a program pays for none that it does not use."""

    def __init__(self, patches):
        self.patches = patches
        self.finding = set()
        for name in patches.keys() & sys.modules.keys():
            patches[name](sys.modules[name])

    def find_spec(self, name, *_):
        if name not in self.patches or name in self.finding:
            return None
        self.finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.finding.remove(name)
        if spec and spec.loader:
            spec.loader = Patching(spec.loader, self.patches[name])
        return spec


class Patching:
    def __init__(self, loader, patch):
        self.loader, self.patch = loader, patch

    def __getattr__(self, name):
        return getattr(self.loader, name)

    def exec_module(self, module):
        self.loader.exec_module(module)
        self.patch(module)


def run_users_own():
    """Only the first `sitecustomize` on the path is imported, so this one gives way to the next."""
    here = os.path.dirname(__file__)
    sys.path[:] = [each for each in sys.path if each != here]
    if importlib.import_module("importlib.machinery").PathFinder.find_spec("sitecustomize"):
        del sys.modules["sitecustomize"]
        importlib.import_module("sitecustomize")


if settings:
    hide_variables()
    patches = {"socket": patch_socket, "ssl": patch_ssl, "subprocess": patch_subprocess}
    sys.meta_path.insert(0, AfterImport({**patches, "uvloop": patch_uvloop, "gevent": show_variables}))
run_users_own()
