"""One thing that a service can do, described in the same way on every protocol."""

from dataclasses import dataclass
from functools import cached_property

import jsonschema_rs

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, FailureKind
from windtunnel.core.text import clip


@dataclass(frozen=True, eq=False)
class Operation:
    service: str
    name: str
    description: str
    input_schema: Json
    output_schema: Json = None
    """None if the result is free text."""
    writes: bool = True
    """Assumed, unless the service says that the operation only reads."""
    idempotent: bool = False
    tags: tuple[str, ...] = ()
    key_argument: str | None = None
    key_header: str | None = None
    """A third party's operation takes an idempotency key in this argument or header."""
    needs_key: bool = False
    """Its schema requires `key_argument`."""
    takes_any_data: bool = False
    """It is a third party's skill, whose schema we made up for a model. A written plan may know better."""
    examples: tuple[str, ...] = ()
    """Requests that it can handle, in a user's words."""
    spelled: str | None = None
    """An HTTP request's method and path as they were sent, where `name` has `{id}` or names what the body calls."""

    @property
    def names(self) -> tuple[str, ...]:
        """Those by which the config may speak of it."""
        return (self.name, self.spelled) if self.spelled else (self.name,)

    @property
    def target(self) -> str:
        return f"{self.service}.{self.name}"

    @property
    def takes_key(self) -> bool:
        return bool(self.key_argument or self.key_header)

    @cached_property
    def text_argument(self) -> str | None:
        """The name of the only argument, if the operation takes one string: plain text can then be its request."""
        match list(self.input_schema.get("properties", {}).items()):
            case [(name, {"type": "string"})]:
                return str(name)
        return None

    def check_arguments(self, arguments: Json) -> None:
        if not isinstance(arguments, dict):
            raise Failure("invalid", "the arguments are not a JSON object")
        _check(self._input, arguments, "invalid", "the arguments break the schema")

    def check_result(self, result: Json) -> None:
        _check(self._output, result, "malformed", "the result breaks the schema")

    @cached_property
    def _input(self) -> jsonschema_rs.Validator | None:
        return _validator(self.input_schema)

    @cached_property
    def _output(self) -> jsonschema_rs.Validator | None:
        return _validator(self.output_schema)


def referred_to(root: Json, reference: Json) -> Json:
    """The schema that a `$ref` within `root` points at, or None."""
    from referencing import Registry  # Most runs meet no reference, and need not wait for it.
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        found = Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    except (Unresolvable, AttributeError, TypeError, ValueError):
        return None
    return found if isinstance(found, dict) else None


def _validator(schema: Json) -> jsonschema_rs.Validator | None:
    try:
        return None if schema is None else jsonschema_rs.validator_for(schema, validate_formats=False, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None  # A server whose schema is invalid, or refers to the web, judges its own arguments.


def _check(validator: jsonschema_rs.Validator | None, value: Json, kind: FailureKind, complaint: str) -> None:
    try:
        if validator:
            validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        where = "".join(f"{key}: " for key in error.instance_path)
        raise Failure(kind, f"{complaint}: {where}{clip(error.message, 300)}") from None
