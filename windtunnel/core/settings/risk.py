"""Marks for the config keys that need the user's consent when a file sets them.

    url: Annotated[str | None, risk.ADDRESS] = None

The mark covers everything below the key. An empty value, or the key's default, needs no consent.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Risk:
    does: str
    """What the user is told that the line does."""


COMMAND = Risk("starts a command")
PYTHON = Risk("runs Python code")
FILE = Risk("reads a file")
TOOL = Risk("calls a tool")
LISTENS = Risk("listens on a port")
ADDRESS = Risk("talks to its own address")
KEY = Risk("sends a key")
NETWORK = Risk("reaches beyond this machine")
OPTIONS = Risk("sets options that can redirect a service or let it spend money")
