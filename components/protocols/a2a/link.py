"""The link to an A2A agent. Each skill on its card is an operation, and each call is a task."""

import asyncio
import json
import os
import time
import uuid
from collections.abc import Mapping
from functools import partial
from typing import TypeVar

os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")  # 58 spans a task, which nobody reads

import httpx2
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import (
    AgentCard,
    AgentInterface,
    AgentSkill,
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    Task,
    TaskState,
)
from a2a.utils.errors import (
    InvalidParamsError,
    InvalidRequestError,
    MethodNotFoundError,
    TaskNotFoundError,
    VersionNotSupportedError,
)
from google.protobuf.json_format import MessageToDict, ParseDict

from windtunnel.components.protocols import labels
from windtunnel.components.protocols.a2a import dialect
from windtunnel.components.protocols.a2a.card import ANY_SKILL, TEXT_INPUT, fetch_card, reachable
from windtunnel.components.protocols.a2a.codec import A2aCodec
from windtunnel.components.protocols.a2a.data import check_exact
from windtunnel.components.protocols.a2a.redirects import check_redirect
from windtunnel.components.protocols.mending import MendingTransport
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, InputRequired, describe
from windtunnel.core.expressions.templates import render
from windtunnel.core.link import Address, Envelope, Link
from windtunnel.core.operation import Operation
from windtunnel.core.settings.tool_rules import ToolRules
from windtunnel.core.wire.client import Http
from windtunnel.core.wire.flow import Flow, carrying, current, read_by

POLL_SECONDS = 0.05
POLL_SHARE = 0.05
"""A long task is polled less often: the pause is this share of the wait so far, and so is the error in its latency."""
VERSION_CHECK_SECONDS = 5
MAX_REMEMBERED = 2048
"""Contexts, and tasks that wait for input: twice as many as there can be trials at once."""
BINDINGS = ["JSONRPC", "HTTP+JSON"]

K = TypeVar("K")
V = TypeVar("V")
_UNDER_WAY = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
_NOT_UNDERSTOOD = (MethodNotFoundError, VersionNotSupportedError, InvalidRequestError, InvalidParamsError)


class A2aLink(Link):
    _client: Client

    def __init__(self, address: Address, http: Http) -> None:
        self.version = ""
        self._address = address
        self._rules = address.rules or ToolRules()
        self._transport = http.transport() if address.hosted else MendingTransport(http.transport())
        self._http = self._client_over(self._transport)
        self._opening = asyncio.Lock()
        self._operations: dict[str, Operation] = {}
        self._waiting: dict[tuple[str, str], dict[str, str]] = {}
        """By trial and skill, the ids of a task that has asked a question. The next call answers it."""
        self._contexts: dict[str, str] = {}
        """By trial, the context that the agent gave its first reply."""

    def _client_over(self, transport: httpx2.AsyncBaseTransport) -> httpx2.AsyncClient:
        address = self._address
        return httpx2.AsyncClient(
            transport=transport,
            headers=address.headers,
            timeout=None,
            follow_redirects=True,
            event_hooks={"response": [partial(check_redirect, may_leave=not (address.headers or address.endpoints))]},
        )

    async def open(self) -> Mapping[str, Operation]:
        async with self._opening:
            if not self._operations:
                with carrying(Flow()) as flow:
                    try:
                        await self._read_card(*await fetch_card(self._http, self._address.url))
                    except Failure:
                        raise
                    except Exception as error:
                        raise flow.failure or Failure("unreachable", describe(error)) from None
        return self._operations

    async def _read_card(self, document: Json, found_at: str) -> None:
        is_dialect = dialect.is_its_card(document)
        card = parse_agent_card(document)
        interface = _preferred(card)
        if self._address.endpoints and interface.url not in self._address.endpoints:
            raise Failure("denied", "its card now names an address that it did not name when it was found")
        interface.url = reachable(interface.url, found_at)
        claimed = dialect.NAME if is_dialect else "0.3" if interface.protocol_version.startswith("0.") else "1.0"
        spoken = claimed if self._address.hosted else await self._version_spoken(interface, claimed)
        self._client = self._client_for(interface, spoken)
        self.version = f"A2A {spoken}" + ("" if spoken == claimed else f" (its card says {claimed})")

        extensions = {each.uri: MessageToDict(each.params) for each in card.capabilities.extensions}
        self.keeps_ledger = labels.OPERATIONS in extensions
        details = json.loads(extensions[labels.OPERATIONS]["json"]) if self.keeps_ledger else {}
        self._operations = {
            name: Operation(
                service=self._address.name,
                name=name,
                description=skill.description or skill.name,
                tags=tuple(skill.tags),
                examples=tuple(skill.examples),
                **details.get(skill.id, {"input_schema": TEXT_INPUT, "takes_any_data": True}),
            )
            for skill in card.skills or [AgentSkill(id=ANY_SKILL, description=card.description)]
            for name in self._rules.names_of(skill.id)
        }

    async def _version_spoken(self, interface: AgentInterface, claimed: str) -> str:
        """Cards can be wrong, so ask for a task that does not exist: only the right version is told just that."""
        for version in dict.fromkeys([claimed, "1.0", "0.3"]):
            try:
                async with asyncio.timeout(VERSION_CHECK_SECONDS):
                    await self._client_for(interface, version).get_task(GetTaskRequest(id=str(uuid.uuid4())))
            except TaskNotFoundError:
                return version
            except Exception as error:
                failure, status = current().failure, current().response.status
                if failure and (failure.kind == "unreachable" or status in (401, 403)):
                    raise Failure(failure.kind, f"its card names {interface.url}, which gave: {failure}") from None
                if not isinstance(error, _NOT_UNDERSTOOD):
                    break
        return claimed

    def _client_for(self, interface: AgentInterface, version: str) -> Client:
        card = AgentCard(supported_interfaces=[interface])
        card.supported_interfaces[0].protocol_version = "0.3" if version == "0.3" else "1.0"
        http = self._client_over(dialect.Translating(self._transport)) if version == dialect.NAME else self._http
        config = ClientConfig(streaming=False, httpx_client=http, supported_protocol_bindings=BINDINGS)
        return ClientFactory(config).create(card)

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        skill, skill_id = self._operations[operation], self._rules.skills.get(operation, operation)
        message = Message(
            message_id=str(uuid.uuid4()),
            role=Role.ROLE_USER,
            parts=self._parts(skill, skill_id, arguments),
            metadata={labels.SKILL: skill_id, labels.ENVELOPE: envelope.model_dump_json(exclude_defaults=True)},
        )
        conversation = envelope.trial, operation
        message.context_id = self._contexts.get(envelope.trial, "")
        if ids := self._waiting.get(conversation):
            ParseDict(ids, message)
        if self._address.hosted:  # The task may end though its reply is lost, and the context is enough for a retry.
            self._waiting.pop(conversation, None)
        with read_by(A2aCodec(skill)) as flow:
            try:
                [reply] = [each async for each in self._client.send_message(SendMessageRequest(message=message))]
                self._waiting.pop(conversation, None)
                if context := reply.message.context_id or reply.task.context_id:
                    _remember(self._contexts, envelope.trial, self._contexts.get(envelope.trial, context))
                task = await self._poll_until_stopped(reply.task)
                if isinstance(flow.failure, InputRequired):
                    _remember(self._waiting, conversation, {"taskId": task.id, "contextId": task.context_id})
            except Failure:
                raise
            except Exception as error:  # The codec has read what the SDK could not, unless the task has yet to end.
                if not flow.has_ended or (flow.codec.is_unfinished and not flow.failure):
                    raise Failure("malformed", describe(error)) from None
        if isinstance(flow.failure, InputRequired) and self._address.talks_to_user:
            return flow.failure.question or (flow.reply.text if flow.reply else "")
        return flow.outcome()

    def _parts(self, skill: Operation, skill_id: str, arguments: Json) -> list[Part]:
        """A lone text argument goes as text. Beside others it is in the data, and follows as text too."""
        if self._rules.send is not None:
            sent = render(self._rules.send, {"name": skill.name, "skill": skill_id, "arguments": arguments})
            return [Part(text=sent) if isinstance(sent, str) else _data_part(sent)]
        if (text := arguments.get(skill.text_argument)) and isinstance(text, str):
            return [Part(text=text)] if len(arguments) == 1 else [_data_part(arguments), Part(text=text)]
        return [_data_part(arguments)]

    async def _poll_until_stopped(self, task: Task) -> Task:
        began = time.monotonic()
        while task.status.state in _UNDER_WAY:
            await asyncio.sleep(max(POLL_SECONDS, POLL_SHARE * (time.monotonic() - began)))
            task = await self._client.get_task(GetTaskRequest(id=task.id))
        return task

    async def close(self) -> None:
        await self._http.aclose()


def _data_part(value: Json) -> Part:
    return ParseDict({"data": check_exact(value)}, Part())


def _remember(memory: dict[K, V], key: K, value: V) -> None:
    memory[key] = value
    if len(memory) > MAX_REMEMBERED:
        del memory[next(iter(memory))]


def _preferred(card: AgentCard) -> AgentInterface:
    usable = [each for each in card.supported_interfaces if each.url and each.protocol_binding in BINDINGS]
    if not usable:
        raise Failure("invalid", f"its card names no address for {' or '.join(BINDINGS)}")
    return min(usable, key=lambda each: (BINDINGS.index(each.protocol_binding), each.protocol_version.startswith("0.")))
