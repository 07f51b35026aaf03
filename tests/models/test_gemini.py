"""Gemini's own API, against Google's SDK. The replies are written out here, apart from our own code."""

import json
import sys
from contextlib import contextmanager

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.external.support import trial_of
from tests.support.experiments import calls, purchase
from tests.support.listening import listening
from tests.support.model import KEY
from windtunnel.components.models.apis import APIS
from windtunnel.components.models.codec import check_reply
from windtunnel.core.errors import Failure
from windtunnel.core.wire.messages import Response as WireResponse

GEMINI = APIS["gemini"]
USAGE = {"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 10, "thoughtsTokenCount": 5}
BUY = {"functionCall": {"name": "till__buy", "args": {"count": 3}}, "thoughtSignature": "c2lnbmVk"}


def chunk(*parts, finish=None):
    candidate = {"content": {"role": "model", "parts": list(parts)}} | ({"finishReason": finish} if finish else {})
    return {"candidates": [candidate], "usageMetadata": USAGE if finish else {"promptTokenCount": 100}}


SIGNED = {"text": "", "thoughtSignature": "c2lnbmVk"}
TEXT = [
    chunk({"text": "Hm.", "thought": True}),
    chunk({"text": "Good"}),
    chunk({"text": " café"}, SIGNED, finish="STOP"),
]
STREAMS = [
    TEXT,
    [chunk({"text": "Buying."}), chunk(BUY), chunk(BUY, {"functionCall": {"name": "look"}}, finish="STOP")],
    [chunk({"text": "Go"}), {"candidates": [{"finishReason": "MAX_TOKENS"}]}, {"usageMetadata": USAGE}],
    [{"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": USAGE}],
]


def assembled(events):
    assembler = GEMINI.assembler()
    for event in json.loads(json.dumps(events)):
        assembler.add(event)
    assert assembler.is_complete
    return assembler.reply()


def sse(events):
    return "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)


@contextmanager
def google(answer):
    seen = []

    async def respond(request):
        seen.append((request.url.path, request.url.query, dict(request.headers), body := await request.json()))
        said = answer(body) if "countTokens" not in request.url.path else {"totalTokens": 7}
        if "stream" in request.url.path:
            return Response(said if isinstance(said, bytes) else sse(said), media_type="text/event-stream")
        return JSONResponse(assembled(said) if isinstance(said, list) else said)

    with listening(Starlette(routes=[Route("/{version}/models/{method}", respond, methods=["POST"])])) as url:
        yield url, seen


@pytest.mark.slow
@pytest.mark.parametrize("events", STREAMS)
def test_we_read_from_a_stream_what_googles_sdk_does_and_it_reads_the_same_from_ours(events):
    from google import genai

    def heard(stream):
        with google(lambda _: stream) as (url, _), genai.Client(api_key="k", http_options={"base_url": url}) as client:
            chat = client.chats.create(model="m")
            chunks = list(chat.send_message_stream("Hello."))
        parts = [part for content in chat.get_history()[1:] for part in content.parts or ()]
        endings = [each.candidates[0].finish_reason if each.candidates else None for each in chunks]
        ending = next(filter(None, endings), None) or chunks[0].prompt_feedback.block_reason
        usage = chunks[-1].usage_metadata
        return (
            "".join(each.text or "" for each in chunks),
            [(call.name, call.args or {}) for each in chunks for call in each.function_calls or ()],
            None if ending == "STOP" else ending.value.lower(),
            (usage.prompt_token_count, usage.candidates_token_count + usage.thoughts_token_count),
            [part.model_dump() for part in parts if part.thought_signature],
        )

    said, theirs = GEMINI.read(reply := assembled(events)), heard(events)
    asked = [(call.name, call.arguments) for call in said.calls]
    assert (said.text, asked, said.cut_off, GEMINI.tokens(reply)[:2]) == theirs[:4]
    assert heard(b"".join(GEMINI.stream(reply))) == theirs


SDK_AGENT = """
import json, os
from google import genai
from plain import *

def quote(count: int) -> dict:
    return call("quote", count=count)

def buy(count: int) -> dict:
    return call("buy", count=count)

client = genai.Client(http_options={"retry_options": {"attempts": 2, "initial_delay": 0.01, "jitter": 0.01}})
chat = client.chats.create(model="mine", config={"tools": [quote, buy]})
"""


def sdk_trial(source, *rules, **settings):
    experiment = trial_of("", *rules, **settings)
    experiment["architecture"]["command"] = [sys.executable, "-c", SDK_AGENT + source]
    return experiment


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    ["print(chat.send_message('Buy.').text)", "print(''.join(c.text or '' for c in chat.send_message_stream('Buy.')))"],
)
def test_googles_sdk_follows_the_scripted_model_through_a_fault(run, source):
    experiment = sdk_trial(
        source, {"kind": "error", "target": "model", "calls": [2], "attempts": [1]}, model="scripted"
    )
    [trial] = run(experiment | {"scenario": purchase()["scenario"]}).trials
    assert (trial.outcome, trial.answer[:8], len(trial.effects)) == ("passed", "Bought 3", 1)
    assert [len(call.attempts) for call in calls(trial, "model")] == [1, 2, 1]
    assert ['"count": 3' in "".join(turn.told) for turn in trial.events if turn.type == "turn"] == [False, True, True]


@pytest.mark.slow
def test_googles_sdk_gets_the_runs_model_under_our_key_and_is_replayed(run, windtunnel, monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    source = """
print(chat.send_message("Hello.").text, "".join(c.text or "" for c in chat.send_message_stream("Again.")))
post(os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/mine:countTokens?%s=own" % "key", {"contents": []})
"""
    with google(lambda _: TEXT) as (url, seen):
        model = {"name": "theirs", "base_url": f"{url}/v1beta/openai/", "api_key_env": "A_KEY"}
        done = run(sdk_trial(source, model=model))
    assert [(path, query, headers["x-goog-api-key"]) for path, query, headers, _ in seen] == [
        ("/v1/models/theirs:generateContent", "", KEY),
        ("/v1/models/theirs:streamGenerateContent", "alt=sse", KEY),
        ("/v1beta/models/theirs:countTokens", "", KEY),
    ]
    assert not any({"model", "stream"} & body.keys() for *_, body in seen)
    assert done.trials[0].answer == "Good café Good café"
    assert (done.metrics["tokens_in_mean"], done.metrics["tokens_out_mean"]) == (200, 30)
    monkeypatch.delenv("A_KEY")
    assert "diverges" not in windtunnel("replay", done.folder.path, done.trials[0].id).out


def test_our_own_loop_speaks_it_and_sends_each_signature_back(run, monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    rule = {"kind": "bad_schema", "target": "model", "calls": [1], "attempts": [1]}
    with google(lambda body: TEXT if len(body["contents"]) > 1 else [chunk(BUY, finish="STOP")]) as (url, seen):
        model = {"name": "m", "api": "gemini", "base_url": url, "api_key_env": "A_KEY"}
        [trial] = run(purchase(rule, protocol="local", model=model), "recovery.backoff=0").trials
    assert (trial.outcome, trial.answer) == ("passed", "Good café")
    assert [each.failure for each in calls(trial, "model")[0].attempts] == ["malformed", None]
    _, _, headers, body = seen[-1]
    _, [asked], [result] = (content["parts"] for content in body["contents"])
    assert (headers["x-goog-api-key"], headers.get("authorization")) == (KEY, None)
    assert (asked["thoughtSignature"], result["functionResponse"]["name"]) == ("c2lnbmVk", "till__buy")
    assert result["functionResponse"]["id"] == asked["functionCall"]["id"]


@pytest.mark.parametrize("ids", [("a", "b", "a", "b"), ("", "", "", ""), ("a", "b", "", ""), ("", "", "x", "y")])
def test_results_are_paired_with_their_calls_whichever_of_them_have_ids(ids):
    asked = [{"functionCall": {"id": ids[n], "name": "buy", "args": {"n": n}}} for n in (0, 1)]
    told = [{"function_response": {"id": ids[n + 2], "name": "buy", "response": {"n": n}}} for n in (0, 1)]
    use = GEMINI.read_request({"contents": [{"parts": asked}, {"parts": told}]})
    assert [json.loads(use.results[call.id]) for call in use.calls] == [{"n": 0}, {"n": 1}]


@pytest.mark.parametrize("body", [{}, {"candidates": []}, {"promptFeedback": {}}, chunk({"functionCall": {}})])
def test_what_is_no_reply_is_malformed(body):
    with pytest.raises(Failure) as raised:
        check_reply(GEMINI, WireResponse(), body)
    assert raised.value.kind == "malformed"
