import asyncio
import json

import pytest
from starlette.responses import JSONResponse

from tests.models.endpoint import APIS, endpoint, reply
from tests.support.experiments import calls, purchase
from tests.support.model import KEY
from windtunnel.components.models.apis import APIS as BY_NAME
from windtunnel.components.planners.llm import LLM
from windtunnel.core.operation import Operation
from windtunnel.core.planner import Result, Task
from windtunnel.core.reply import Part, Reply
from windtunnel.core.settings.prompt import Prompt
from windtunnel.runner.config.jobs import Invocation, Study

PRICES = {"input": 2, "cached_input": 1, "cache_write": 4, "output": 10}


@pytest.mark.parametrize("api", APIS)
def test_each_api_runs_a_trial_under_faults_echoes_its_replies_and_replays(run, windtunnel, monkeypatch, api):
    monkeypatch.setenv("A_KEY", KEY)
    kinds = ["error", "lost_reply", "bad_schema"]
    rules = [{"kind": kind, "target": "model", "calls": [1], "attempts": [n]} for n, kind in enumerate(kinds, 1)]
    with endpoint() as served:
        model = served.model(api, api_key_env="A_KEY", prices=PRICES)
        done = run(purchase(*rules, protocol="local", model=model), "recovery.attempts=4", "recovery.backoff=0")
    [trial], first, last = done.trials, served.seen[0], served.seen[-1]
    assert (trial.outcome, trial.answer, len(served.seen)) == ("passed", "Bought.", 4)
    assert [each.failure for each in calls(trial, "model")[0].attempts] == [
        "internal",
        "disconnected",
        "malformed",
        None,
    ]
    assert first.headers["authorization"] == f"Bearer {KEY}"
    assert ("anthropic-version" in first.headers) == (api == "anthropic")

    sent = first.buy()
    as_it_came = {
        "chat": lambda: [sent["choices"][0]["message"]],
        "responses": lambda: sent["output"],
        "anthropic": lambda: [{"role": "assistant", "content": sent["content"]}],
    }
    assert last.history[1:-1] == as_it_came[api]()
    assert '"c1"' in json.dumps(last.history[-1])
    assert (done.metrics["tokens_in_mean"], done.metrics["tokens_out_mean"]) == (2000, 200)
    assert done.metrics["cost_usd"] == pytest.approx(2 * (500 * 2 + 200 * 1 + 300 * 4 + 100 * 10) / 1e6)

    monkeypatch.delenv("A_KEY")
    assert "It ends as the recorded trial did" in windtunnel("replay", done.folder.path, "three").out


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_was_cut_off_is_no_answer_and_makes_no_call(run, api):
    def answer(asked):
        arguments = {"count": 1} if api == "anthropic" else '{"count": 1, "note": "as in ```{}```, or'
        return reply(api, "Bought", None if len(asked.history) > 1 else ("till__buy", arguments), cut_off=True)

    with endpoint(answer) as served:
        done = run(purchase(protocol="local", model=served.model(api)))
    [trial] = done.trials
    assert (trial.outcome, trial.answer, trial.effects) == ("failed", None, [])
    assert "cut off" in trial.error
    assert "so it was not made" in json.dumps(served.seen[1].history[-1])
    assert "Replies of the model were cut off (2 " in done.err


def requests_of(model, schema, result, *, server_instructions=None):
    """What the planner sends for one call that has this result."""
    sent = []

    async def consult(request):
        sent.append(request)
        return Result(reply(model.api, "Done.", None if len(sent) > 1 else ("s__look", {})))

    async def play():
        operations = [Operation("s", "look", "Looks.", schema)]
        task = Task(Prompt(instructions="Be brief."), "Look.", {}, "t", operations, consult, server_instructions or {})
        turns = model.turns(task)
        await anext(turns)
        await turns.asend([result])
        await turns.aclose()

    asyncio.run(play())
    return sent


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("images", [True, False])
def test_a_model_gets_the_servers_instructions_and_every_part_in_order(api, images):
    parts = (
        Part("first"),
        Part("[a chart]", "image/png", "UE5H"),
        Part("[a sound]", "audio/wav", "V0FW"),
        Part("last"),
    )
    model = LLM(name="m", base_url="http://127.0.0.1:1", api=api, images=images)
    result = Result("first", reply=Reply(parts))
    first, second = map(json.dumps, requests_of(model, {}, result, server_instructions={"s": "Look twice."}))
    assert first.index("Be brief.") < first.index("Look twice.")
    assert second.index("first") < second.index("UE5H" if images and api != "chat" else "[a chart]")
    assert second.index("[a sound]") < second.index("last")
    assert ("UE5H" in second, "V0FW" in second) == (images, False)


def test_a_changed_schema_is_on_the_record(run, write):
    service = """
from pydantic import BaseModel
from windtunnel import Service
service = Service("Sells.")
class Size(BaseModel):
    mm: int
@service.operation(writes=True)
def buy(count: int, size: Size | None = None) -> str:
    "Buy."
    return "ok"
"""
    with endpoint() as served:
        experiment = purchase(protocol="local", model=served.model(), scenario={"plan": [], "answer": ""})
        done = run(experiment | {"servers": {"till": {"python": str(write("sized.py", service))}}})
    assert "$ref" not in json.dumps(served.seen[0].body["tools"])
    assert "$ref written out in till.buy" in next(
        each.text for each in done.summary.caveats if each.kind == "schemas_changed"
    )


@pytest.mark.parametrize(
    ("usage", "tokens_out"),
    [
        ({"completion_tokens": 20, "total_tokens": 2120}, 2020),
        ({"completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 2000}}, 2020),
        (
            {"completion_tokens": 2020, "total_tokens": 2120, "completion_tokens_details": {"reasoning_tokens": 2000}},
            2020,
        ),
        ({"completion_tokens": 20, "total_tokens": None, "completion_tokens_details": None}, 20),
    ],
)
def test_thinking_is_counted_once_wherever_it_is_reported(usage, tokens_out):
    assert BY_NAME["chat"].tokens({"usage": {"prompt_tokens": 100, **usage}})[:2] == (100, tokens_out)


def model_of(*words):
    return Study(Invocation(words=list(words))).jobs[0].config.model


def test_every_hosted_option_has_a_price_and_a_model_of_ones_own_has_none():
    for option in ("gpt-6-luna", "gpt-6.2-sol", "claude", "claude-sonnet", "gemini"):
        assert model_of(f"model={option}").has_prices(), option
    assert not LLM(name="gpt-4o", base_url="http://models.example/v1").has_prices()
    amended = LLM(name="gpt-4o", base_url="https://api.openai.com/v1", prices={"input": 0, "cached_input": 0})
    assert amended.usage(reply("chat")).cost_usd == pytest.approx(100 * 10 / 1e6)


def test_a_model_that_is_gone_names_its_successor(windtunnel, monkeypatch):
    gone = {"error": {"message": "The model `gpt-4o` has been deprecated.", "code": "model_not_found"}}
    with endpoint(lambda _: JSONResponse(gone, 404)) as served:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{served.url}/v1")
        done = windtunnel("model=gpt-4o", "scenario=enrichment", "protocol=local", expect=2)
    assert "Its successor is model=gpt-6-luna" in done.err
    assert len(served.seen) == 1


def test_the_price_is_that_of_the_tier_that_served_the_reply():
    def cost(name, provider, api, body, **params):
        model = LLM(name=name, provider=provider, api=api, base_url="http://127.0.0.1:1", params=params)
        return model.usage(body).cost_usd

    for api in ("chat", "responses"):
        luna, body = ("gpt-6-luna", "openai", api), reply(api)
        usual = cost(*luna, body)
        assert cost(*luna, body | {"service_tier": "priority"}) == pytest.approx(2 * usual)
        assert cost(*luna, body | {"service_tier": "flex"}) == pytest.approx(usual / 2)
        assert cost(*luna, body, service_tier="priority") == pytest.approx(2 * usual)
        assert cost(*luna, body | {"service_tier": "default"}, service_tier="priority") == usual
    for model, key, usage, tier in [
        (("claude-opus-4-8", "anthropic", "anthropic"), "usage", reply("anthropic")["usage"], {"speed": "fast"}),
        (
            ("gemini-4-neon", "google", "gemini"),
            "usageMetadata",
            {"promptTokenCount": 9},
            {"serviceTier": "priority"},
        ),
    ]:
        assert cost(*model, {key: usage | tier}) > cost(*model, {key: usage})


def test_anthropics_compaction_is_counted_once():
    last = {"input_tokens": 100, "output_tokens": 10}
    compaction = {"type": "compaction", "input_tokens": 9000, "cache_read_input_tokens": 500, "output_tokens": 300}
    usage = last | {"iterations": [compaction, {"type": "message"} | last]}
    assert BY_NAME["anthropic"].tokens({"usage": usage})[:3] == (9600, 310, 500)
