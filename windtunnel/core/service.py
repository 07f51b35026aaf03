"""A service is plain typed Python functions, written once. The fronts serve it over any protocol.

    service = Service("Sells bolts.")

    @service.operation(writes=True)
    def place_order(sku: str, count: int) -> Order:
        '''Order some items.'''

The signature gives the schemas and the docstring the description. Raise `Refusal` to say no. The host writes each
successful call of an operation that `writes` to the ledger. A parameter annotated `Trial` makes the operation an
agent: it receives the trial that the call belongs to, and can run the agent loop in it.
"""

import inspect
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, Refusal
from windtunnel.core.operation import Operation
from windtunnel.core.trial.state import Trial
from windtunnel.core.usercode.threads import Threaded

__all__ = ["Handler", "Refusal", "Service"]

Function = TypeVar("Function", bound=Callable[..., Any])

IDEMPOTENCY_KEY: ContextVar[str | None] = ContextVar("idempotency_key", default=None)
"""That of the write being handled, if its caller sent one, for a service to pass on to an outside API."""


@dataclass(frozen=True)
class Handler:
    operation: Operation
    run: Callable[[Json, Any], Awaitable[Json]]
    """Takes the arguments, and the trial if the operation is an agent."""
    is_agent: bool = False
    converses: bool = False
    """Its trial goes on with the conversation of the caller's context."""


@dataclass
class Service:
    description: str
    title: str | None = None
    """The name on its agent card. By default, its name in `servers`."""
    simulated: bool = False
    """It touches nothing outside the ledger, so a run may warm it up with a trial off the record."""
    handlers: dict[str, Handler] = field(default_factory=dict)
    _turn: threading.Lock = field(default_factory=threading.Lock, repr=False, compare=False, kw_only=True)

    @property
    def is_agent(self) -> bool:
        return any(handler.is_agent for handler in self.handlers.values())

    def operation(
        self,
        *,
        writes: bool = False,
        name: str | None = None,
        description: str | None = None,
        tags: tuple[str, ...] = (),
        examples: tuple[str, ...] = (),
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            signature = _Signature(function, self._turn)
            operation = Operation(
                service="",  # Whoever links to the service names it.
                name=name or function.__name__,
                description=description or inspect.getdoc(function) or "",
                input_schema=signature.input_schema,
                output_schema=signature.output_schema,
                writes=writes,
                tags=tags,
                examples=examples,
            )
            self.handlers[operation.name] = Handler(operation, signature.run, bool(signature.trial_parameters))
            return function

        return register


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and a model would pay for them on every turn."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Signature:
    """Carries JSON into and out of a typed function."""

    def __init__(self, function: Callable[..., Any], turn: threading.Lock) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        self.trial_parameters = [name for name in parameters if hints.get(name) is Trial]
        is_bundled = function.__module__.startswith("windtunnel.")
        on_loop = inspect.iscoroutinefunction(function) or self.trial_parameters or is_bundled
        self._function = function if on_loop else Threaded(function, turn)
        fields: dict[str, Any] = {
            name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in parameters.items()
            if name not in self.trial_parameters
        }
        self._arguments = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        self.input_schema = self._arguments.model_json_schema(schema_generator=_Untitled)
        del self.input_schema["title"]

        returns = hints.get("return", Any)
        self._result: TypeAdapter[Any] = TypeAdapter(returns)
        self.output_schema = None if returns in (str, Any) else self._schema_of(self._result)
        # MCP's older revisions allow only objects as structured results, so its SDK wraps the rest in this way.
        self._wrapped = self.output_schema is not None and self.output_schema.get("type") != "object"
        if self._wrapped:
            self._result = TypeAdapter(create_model("Result", result=(returns, ...)))
            self.output_schema = self._schema_of(self._result)

    @staticmethod
    def _schema_of(adapter: TypeAdapter[Any]) -> Json:
        return adapter.json_schema(mode="serialization", schema_generator=_Untitled)

    async def run(self, arguments: Json, trial: Trial | None) -> Json:
        try:
            values = dict(self._arguments.model_validate(arguments))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise Failure("invalid", "; ".join(problems)) from None
        result = self._function(**values, **dict.fromkeys(self.trial_parameters, trial))
        while inspect.isawaitable(result):  # A plain function may be a decorator's wrapper around a coroutine.
            result = await result
        valid = self._result.validate_python({"result": result} if self._wrapped else result)
        return self._result.dump_python(valid, mode="json")
