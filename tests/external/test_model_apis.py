"""A real model behind the proxy, on each API."""

import json
import os

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.external.provider import PATHS, TEXT, events, provider, whole
from tests.external.support import trial_of
from tests.support.experiments import calls
from tests.support.listening import free_port, listening
from tests.support.model import KEY
from windtunnel.components.models.api import Completion, ToolCall
from windtunnel.components.models.apis import APIS
from windtunnel.core.wire.sse import data_of

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
CLIENT = f"""
PATHS = {PATHS!r}

def ask(api, timeout=30, below="", **body):
    base = os.environ["ANTHROPIC_BASE_URL"] if api == "anthropic" else os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
    return send(base + PATHS[api] + below, {{"model": "mine"}} | body, timeout).getresponse()

def hear(response):
    heard = b""
    try:
        while chunk := response.read1():
            heard += chunk
    except (OSError, http.client.HTTPException) as error:
        return heard.decode(errors="replace"), type(error).__name__
    return heard.decode(), response.status
"""


def through(run, upstream, source, *rules, words=(), expect=0):
    os.environ["A_KEY"] = KEY
    model = {"name": "theirs", "base_url": f"{upstream.url}/v1", "api_key_env": "A_KEY", "params": {"seed": 1}}
    model["prices"] = {"input": 2, "output": 10}
    return run(trial_of(CLIENT + source, *rules, model=model), *words, expect=expect)


def test_each_api_passes_unchanged_under_our_key_and_is_counted_and_replayed(run, windtunnel):
    source = """
assert "loopback" not in str(os.environ) and os.environ["ANTHROPIC_API_KEY"]
print(json.dumps([hear(ask(api, stream=stream))[0] for api in PATHS for stream in (False, True)]))
"""
    with provider() as upstream:
        finished = through(run, upstream, source)
    [trial] = finished.trials
    heard = json.loads(trial.answer)
    assert [json.loads(each) for each in heard[::2]] == [whole(api) for api in PATHS]
    assert heard[1::2] == ["".join(events(api)) for api in PATHS]  # without the usage that we asked for
    assert [(path, body["model"], body.get("seed")) for path, _, body in upstream.seen[::2]] == [
        (path, "theirs", 1 if api == "chat" else None) for api, path in PATHS.items()
    ]
    assert [(each.get("authorization"), each.get("x-api-key")) for _, each, _ in upstream.seen[::2]] == [
        *[(f"Bearer {KEY}", None)] * 2,
        (None, KEY),
    ]
    assert [event.answer for event in trial.events if event.type == "turn"] == [TEXT] * 6
    assert (finished.metrics["tokens_in_mean"], finished.metrics["tokens_out_mean"]) == (600, 60)
    assert finished.metrics["cost_usd"] == pytest.approx((600 * 2 + 60 * 10) / 1e6)

    del os.environ["A_KEY"]
    assert "diverges" not in windtunnel("replay", finished.folder.path, trial.id).out


def test_the_agent_gets_an_event_before_the_provider_has_sent_the_next(run):
    with provider() as upstream:
        source = f"""
responses = [ask(api, stream=True, wait=True) for api in PATHS]
first = [each.read1().decode() for each in responses]
post("{upstream.url}/go", None)
print(json.dumps([first, [hear(each)[1] for each in responses]]))
"""
        [trial] = through(run, upstream, source).trials
    assert json.loads(trial.answer) == [[events(api)[0] for api in PATHS], [200] * 3]


@pytest.mark.slow
def test_a_stream_is_cut_or_stalled_part_way_and_is_still_paid_for(run, windtunnel):
    source = "print(json.dumps([hear(ask(api, t, stream=True, t=t)) for t in (30, 0.5) for api in PATHS]))"
    cut, stall = ({"kind": "truncated", "target": "model"} | more for more in ({"calls": [1, 2, 3]}, {"as": "hang"}))
    with provider() as upstream:
        finished = through(run, upstream, source, cut, stall)
    [trial] = finished.trials
    heard = json.loads(trial.answer)
    assert [ending for _, ending in heard] == ["IncompleteRead"] * 3 + ["TimeoutError"] * 3
    for (part, _), api in zip(heard, [*PATHS] * 2, strict=True):
        assert "Good" in part
        assert "".join(events(api))[:-100].startswith(part)
    assert [call.failure for call in calls(trial, "model")] == ["disconnected"] * 3 + ["timeout"] * 3
    assert (finished.metrics["tokens_out_mean"], "too low" in finished.err) == (60, False)
    assert "diverges" not in windtunnel("replay", finished.folder.path, trial.id).out


def test_a_lost_reply_counts_against_the_budget_beside_its_retry(run):
    lost = {"kind": "lost_reply", "target": "model", "attempts": [1]}
    source = "import contextlib\nwith contextlib.suppress(OSError): ask('anthropic')\nhear(ask('anthropic'))"
    with provider() as upstream:
        finished = through(run, upstream, source, lost, words=["repeats=3", "budget=0.0005"], expect=3)
    assert (len(finished.trials), finished.metrics["cost_usd"]) == (1, pytest.approx(0.0006))


def test_a_providers_own_trouble_is_waited_out_unseen_but_an_agents_bad_request_is_passed_on(run):
    full = {"error": {"message": "The prompt is too long"}}
    errors = [JSONResponse(OVERLOADED, 529), JSONResponse(full, 400, {"request-id": "r1"})]
    source = "first = ask('anthropic'); print(first.headers['request-id'], *hear(first), hear(ask('chat'))[1])"
    with provider(*errors) as upstream:
        [trial] = through(run, upstream, source).trials
    assert trial.answer == 'r1 {"error":{"message":"The prompt is too long"}} 400 200'
    assert calls(trial, "model")[0].attempts[0].waited.errors == 1


@pytest.mark.parametrize(
    ("first", "body"),
    [
        ([JSONResponse(OVERLOADED, 529)], "stream=False"),
        ([Response("".join(events("anthropic")[:4]), media_type="text/event-stream")], "stream=True"),
        (
            [Response(f"event: error\ndata: {json.dumps(OVERLOADED)}\n\n", media_type="text/event-stream")],
            "stream=True",
        ),
        ([], "stream=True, wait=True"),
    ],
    ids=["outlasts patience", "stream breaks off", "error in a stream", "stream stalls"],
)
def test_a_trial_that_the_provider_broke_is_not_scored(run, first, body):
    words = ["model.patience=0", f"model.timeout={30 if first else 0.5}"]
    with provider(*first) as upstream:
        finished = through(run, upstream, f"hear(ask('anthropic', {body})); raise SystemExit(1)", words=words, expect=3)
    assert finished.trials == []
    assert "not the agent's failure" in finished.err


def test_a_stream_that_the_agent_hangs_up_on_counts_what_it_had_reported_with_a_caveat(run):
    source = "reply = ask('anthropic', stream=True, wait=True); reply.read1(); reply.close(); hear(ask('chat'))"
    with provider() as upstream:
        finished = through(run, upstream, source)
    assert (finished.metrics["tokens_in_mean"], finished.metrics["tokens_out_mean"]) == (200, 11)
    assert "tokens and cost are too low" in finished.err


def test_counting_tokens_is_passed_on_and_is_no_turn(run):
    with provider() as upstream:
        [trial] = through(run, upstream, "print(hear(ask('anthropic', below='/count_tokens?beta=true'))[0])").trials
    assert (json.loads(trial.answer), calls(trial, "model")) == ({"input_tokens": 7}, [])


def test_bad_schema_garbles_a_reply_on_each_api(run):
    source = "print(json.dumps([hear(ask(api, stream=s))[0] for api in PATHS for s in (False, True)]))"
    with provider() as upstream:
        [trial] = through(run, upstream, source, {"kind": "bad_schema", "target": "model"}).trials
    assert ["garbled" in each for each in json.loads(trial.answer)] == [True] * 6
    assert [call.failure for call in calls(trial, "model")] == ["malformed"] * 6


def test_an_agent_keeps_its_own_keys_for_other_providers_beside_a_model(run):
    source = "print(*(f'{k}:{v == \"own\"}' for k, v in sorted(os.environ.items()) if k[:2] in ('AN', 'GE', 'GO')))"
    words = [f"architecture.env.{name}_API_KEY=own" for name in ("ANTHROPIC", "GEMINI")]
    with provider() as upstream:
        [trial] = through(run, upstream, source, words=words).trials
    assert trial.answer == "ANTHROPIC_API_KEY:True GEMINI_API_KEY:True"


@pytest.mark.slow
@pytest.mark.parametrize("has_key", [True, False])
def test_a_deployed_agent_reaches_the_model_at_the_port_that_it_knows(run, has_key):
    port, os.environ["A_KEY"] = free_port(), KEY

    async def chat(_):
        async with httpx2.AsyncClient(headers={"x-api-key": "the agent's"}) as client:
            for _ in range(2):
                reply = await client.post(f"http://127.0.0.1:{port}/v1/messages", json={"model": "mine"})
        return JSONResponse(reply.json()["content"][0])

    with provider() as upstream, listening(Starlette(routes=[Route("/", chat, methods=["POST"])])) as url:
        model = {"name": "theirs", "api": "anthropic", "base_url": upstream.url, "listen": port}
        experiment = trial_of("", {"kind": "error", "target": "model", "attempts": [1]})
        experiment["architecture"] = {"url": url, "body": {"text": "{{ message }}"}, "answer": "{{ reply.text }}"}
        finished = run(experiment | {"model": model | {"api_key_env": "A_KEY" if has_key else None}})
    [(_, headers, body)] = upstream.seen
    assert (finished.trials[0].answer, finished.metrics["tokens_in_mean"]) == (TEXT, 100)
    assert (headers["x-api-key"], body["model"]) == (KEY if has_key else "the agent's", "theirs")


@pytest.mark.parametrize("api", APIS)
@given(text=st.text(), arguments=st.lists(st.dictionaries(st.text(), st.text() | st.integers(-9, 9)), max_size=3))
def test_a_reply_that_is_streamed_and_put_together_again_is_the_same(api, text, arguments):
    asked = [ToolCall(f"call_{n}", "buy", each) for n, each in enumerate(arguments)]
    reply, assembler = APIS[api].write_reply(Completion(text, asked, id="1"), "a model"), APIS[api].assembler()
    for event in APIS[api].stream(reply):
        assert not assembler.is_over
        assembler.add(data_of(event))
    assert (assembler.reply(), assembler.is_complete, assembler.is_over) == (reply, True, api != "gemini")
