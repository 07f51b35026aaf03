"""Marks for the config keys that need the user's consent when a file sets them.

    url: Annotated[str | None, risk.ADDRESS] = None

The mark covers everything below the key. An empty value, or the key's default, needs no consent.
"""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import AnyHttpUrl, GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")


@dataclass(frozen=True)
class Risk:
    does: str
    """What the user is told that the line does."""


class _Address(Risk):
    """The mark also refuses a malformed web address, so that no field can forget to."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(well_formed, handler(source))


def well_formed(value: T) -> T:
    """Raises ValueError for a malformed http(s) address. Its message leaves out the address, which may hold a key."""
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, str) and each.startswith(("http://", "https://")):
            address = re.sub(r"\{\{.*?\}\}", "1", each)  # A placeholder, such as a port, is filled in later.
            # Browsers repair these, and so does the parser below, but HTTP clients do not.
            if re.search(r"^https?://(/|[^/?#]*[\s\\])|[\x00-\x1f\x7f]|\s$", address):
                raise ValueError("it is not a valid address: it has a stray space, slash or line break")
            try:
                AnyHttpUrl(address)
            except ValidationError as error:
                raise ValueError(f"it is not a valid address: {error.errors()[0]['ctx']['error']}") from None
    return value


COMMAND = Risk("starts a command")
PYTHON = Risk("runs Python code")
FILE = Risk("reads a file")
TOOL = Risk("calls a tool")
LISTENS = Risk("listens on a port")
ADDRESS = _Address("talks to its own address")
KEY = Risk("sends a key")
NETWORK = Risk("reaches beyond this machine")
OPTIONS = Risk("sets options that can redirect a service or let it spend money")
