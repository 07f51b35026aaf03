"""A codec puts a stream together as the protocol's own SDK does, and reads each form that its specification allows."""

import asyncio
import json
from importlib import import_module

import anthropic
import httpx2
import openai
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from hypothesis import given
from hypothesis import strategies as st

from tests.own.standins import text
from windtunnel.components.models.apis import APIS
from windtunnel.components.models.codec import ModelCodec
from windtunnel.components.protocols.a2a import codec as a2a
from windtunnel.components.protocols.mcp.codec import McpCodec
from windtunnel.core.faults.primitives import NO_FAULT, Drop, Injection
from windtunnel.core.operation import Operation
from windtunnel.core.wire import sse
from windtunnel.core.wire.flow import Flow
from windtunnel.core.wire.forwarding import forward
from windtunnel.core.wire.messages import Headers, Request, Response

EVENTS = {"content-type": "text/event-stream"}
SKILL = Operation("peer", "get", "", {})


def post(body, path=""):
    return Request("POST", path, body=json.dumps(body).encode())


def exchange(flow, request, reply):
    """A list is a stream of events."""

    async def upstream(_):
        return Response(200, Headers(EVENTS), as_stream(reply)) if isinstance(reply, list) else Response.json(reply)

    async def run():
        await (await forward(flow, request, upstream)).read()

    asyncio.run(run())
    return flow


def as_stream(events):
    return b"".join(each if isinstance(each, bytes) else sse.as_event(each, each.get("type")) for each in events)


def client(sdk, events):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=EVENTS, content=as_stream(events)))
    return sdk(api_key="k", base_url="http://model.test", http_client=httpx2.Client(transport=transport))


def said(api, events):
    return exchange(Flow(codec=ModelCodec(APIS[api])), post({}), events).outcome()


@given(
    ending=st.sampled_from([b"\n", b"\r", b"\r\n"]),
    mark=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    size=st.integers(1, 40),
)
def test_events_are_read_as_httpx_reads_them_however_they_are_cut(ending, mark, size):
    body = b'data: {"a":\ndata:1}\n\n: note\n\nid: 7\nevent: x\ndata: data: 2\n\n'.replace(b"\n", ending)

    async def ours():
        async def chunks():
            for start in range(0, len(mark + body), size):
                yield (mark + body)[start : start + size]

        return [data async for event in sse.split(chunks()) if (data := sse.data_of(event))]

    theirs = httpx2.EventSource(httpx2.Response(200, headers=EVENTS, content=body, request=httpx2.Request("GET", "/")))
    first, second = (event.data for event in theirs)
    assert asyncio.run(ours()) == [json.loads(first), second]


def chunks(*deltas):
    head = {"id": "x", "object": "chat.completion.chunk", "model": "m", "created": 1}
    choices = [*({"delta": each} for each in deltas), {"delta": {}, "finish_reason": "tool_calls"}]
    return [*(head | {"choices": [{"index": 0} | each]} for each in choices), b"data: [DONE]\n\n"]


def call_delta(index, call_id=None, **function):
    return {
        "tool_calls": [
            {"index": index, "function": function} | ({"id": call_id, "type": "function"} if call_id else {})
        ]
    }


def test_a_chat_stream_is_what_the_sdk_makes_of_it():
    events = chunks(
        {"role": "assistant", "content": "Let "},
        {"content": "me see."},
        call_delta(0, "a", name="price", arguments=""),
        call_delta(1, "b", name="stock", arguments='{"n"'),
        call_delta(0, arguments="{}"),
        call_delta(1, arguments=": 1}"),
    )
    with client(openai.OpenAI, events).chat.completions.stream(model="m", messages=[]) as stream:
        theirs = stream.get_final_completion().model_dump()
    assert APIS["chat"].read(said("chat", events)) == APIS["chat"].read(theirs)


@pytest.mark.parametrize("index", [0, None])
def test_calls_that_share_an_index_are_told_apart_by_their_ids(index):
    first, second = (call_delta(index, each, name=each, arguments="{") for each in "ab")
    events = chunks(first, call_delta(index, arguments="}"), second, call_delta(index, "b", arguments="}"))
    assert [(call.name, call.arguments) for call in APIS["chat"].read(said("chat", events)).calls] == [
        ("a", "{}"),
        ("b", "{}"),
    ]


CUSTOM_CALLS = {
    "chat": {"choices": [{"message": {"tool_calls": [{"id": "c", "custom": {"name": "sql", "input": "SELECT 1"}}]}}]},
    "responses": {"output": [{"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1"}]},
}


@pytest.mark.parametrize("api", CUSTOM_CALLS)
def test_a_custom_tools_call_is_read_whole_and_streamed(api):
    for reply in (CUSTOM_CALLS[api], [*APIS[api].stream(CUSTOM_CALLS[api])]):
        [call] = APIS[api].read(said(api, reply)).calls
        assert (call.id, call.name, call.arguments) == ("c", "sql", "SELECT 1")


def test_a_responses_stream_is_what_the_sdk_makes_of_it():
    api = APIS["responses"]
    events = [*api.stream(api.write_reply(api.read({"output": [{"type": "function_call", "name": "buy"}]}), "m"))]
    with client(openai.OpenAI, events).responses.stream(model="m", input="") as stream:
        theirs = stream.get_final_response().model_dump()
    bare = sse.edited(events[-1], lambda last: last | {"response": last["response"] | {"output": []}})
    assert api.read(said("responses", events)) == api.read(said("responses", [*events[:-1], bare])) == api.read(theirs)


def test_tools_in_a_namespace_are_offered_and_allowed_tools_force_no_call():
    tools = [{"type": "namespace", "name": "shop", "tools": [{"type": "function", "name": "order"}]}]
    for mode in ("auto", "required"):
        use = APIS["responses"].read_request(
            {"input": "", "tools": tools, "tool_choice": {"type": "allowed_tools", "mode": mode}}
        )
        assert ([(tool.namespace, tool.name) for tool in use.tools], use.must_call) == (
            [("shop", "order")],
            mode != "auto",
        )


def test_a_messages_stream_is_what_the_sdk_makes_of_it():
    usage, start = {"input_tokens": 9, "output_tokens": 1}, {"id": "m", "type": "message", "role": "assistant"}
    blocks = [
        (
            {"type": "thinking", "thinking": "", "signature": ""},
            [("thinking", "H"), ("thinking", "m"), ("signature", "s")],
        ),
        ({"type": "text", "text": ""}, [("text", "Let "), ("text", "me see.")]),
        (
            {"type": "tool_use", "id": "a", "name": "buy", "input": {}},
            [("partial_json", '{"n"'), ("partial_json", ":1}")],
        ),
        ({"type": "tool_use", "id": "b", "name": "look", "input": {}}, [("partial_json", "")]),
    ]
    events = [{"type": "message_start", "message": start | {"model": "m", "content": [], "usage": usage}}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        for key, piece in deltas:
            delta = {"type": f"{key.replace('partial', 'input')}_delta", key: piece}
            events += [{"type": "content_block_delta", "index": index, "delta": delta}, {"type": "ping"}]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}]
    events += [{"type": "message_stop"}]
    with client(anthropic.Anthropic, events).messages.stream(model="m", messages=[], max_tokens=9) as stream:
        assert said("anthropic", events) == stream.get_final_message().model_dump(exclude_none=True)


SEND = post({"method": "SendStreamingMessage", "params": {"message": {"parts": []}}})


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans(), st.sampled_from(["x", "y "])), max_size=6))
def test_artifacts_are_put_together_as_the_a2a_sdk_does(updates):
    import_module("windtunnel.components.protocols.a2a.link")  # It turns off the SDK's tracing, which warns.
    from a2a.server.tasks.task_manager import append_artifact_to_task
    from a2a.types import Task, TaskArtifactUpdateEvent

    theirs, events = Task(), [{"result": {"task": {"id": "t", "status": {"state": "TASK_STATE_WORKING"}}}}]
    for name, appends, words in updates:
        appends &= any(each.artifact_id == name for each in theirs.artifacts)
        update = {"append": appends, "artifact": {"artifactId": name, "parts": [{"text": words}]}}
        append_artifact_to_task(theirs, ParseDict(update, TaskArtifactUpdateEvent()))
        events.append({"result": {"artifactUpdate": update}})
    events.append({"result": {"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_COMPLETED"}}}})
    ours = exchange(Flow(codec=a2a.A2aCodec(SKILL)), SEND, events).codec.task
    assert ours.artifacts == MessageToDict(theirs).get("artifacts", [])


def test_data_is_unwrapped_in_both_directions_of_a2a_0_3_over_rest():
    parts = [{"data": {"data": {"sku": "bolt"}}}]
    request = post({"message": {"content": parts}}, "/v1/message:send")
    task = {"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"parts": parts}]}
    assert a2a.call_in(request).arguments == {"sku": "bolt"}
    assert exchange(Flow(codec=a2a.A2aCodec(SKILL)), request, {"task": task}).outcome() == {"sku": "bolt"}


def rpc(method, **params):
    return post({"id": 1, "method": method, "params": params})


def test_an_mcp_call_that_asks_first_is_one_attempt_and_loses_only_its_last_reply():
    flow = Flow(Injection(reply=Drop()), McpCodec(None))
    exchange(flow, rpc("tools/call", name="order"), {"id": 1, "result": {"resultType": "input_required"}})
    answer = rpc("tools/call", name="order", inputResponses={})
    assert (flow.accepted, flow.codec.is_continued_by(answer)) == (False, True)
    assert not flow.codec.is_continued_by(rpc("tools/call", name="order"))
    with pytest.raises(Exception, match="closed before the reply"):
        exchange(flow, answer, {"id": 1, "result": text("ordered")})
    assert (flow.accepted, flow.served) == (True, "ordered")


@pytest.mark.parametrize(
    ("handle", "poll", "reply", "outcome"),
    [
        ({"task": {"taskId": "t"}}, "tasks/result", text("done"), ("done", True)),
        (
            {"resultType": "task", "taskId": "t"},
            "tasks/get",
            {"status": "completed", "result": text("done")},
            ("done", True),
        ),
        ({"resultType": "task", "taskId": "t"}, "tasks/get", {"status": "failed"}, (None, False)),
    ],
)
def test_an_mcp_task_has_the_outcome_that_its_poll_finds(handle, poll, reply, outcome):
    flow = exchange(Flow(NO_FAULT, McpCodec(None)), rpc("tools/call", name="order"), {"id": 1, "result": handle})
    assert (flow.failure, flow.accepted, flow.codec.is_continued_by(rpc(poll, taskId="t"))) == (None, True, True)
    exchange(flow, rpc(poll, taskId="t"), {"id": 1, "result": reply})
    assert (flow.result, flow.accepted) == outcome
