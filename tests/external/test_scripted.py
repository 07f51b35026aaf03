import sys

import pytest

from tests.external.support import agent
from tests.support.experiments import calls, purchase
from tests.support.listening import free_port
from windtunnel.components.models.api import Tool
from windtunnel.core.operation import Operation
from windtunnel.servers.proxy.model.tool_names import tool_for

LOOP = """
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("quote", "buy")]

def think(messages, **more):
    reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"messages": messages, "tools": TOOLS} | more)
    return reply if isinstance(reply, str) else reply["choices"][0]["message"]

def loop(use=call, rename=str, **more):
    messages = [{"role": "user", "content": "Buy."}]
    while isinstance(said := think(messages, **more), dict) and said.get("tool_calls"):
        messages.append(said)
        for each in said["tool_calls"]:
            each["id"] = rename(each["id"])
            result = use(each["function"]["name"], **json.loads(each["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": each["id"], "content": str(result)})
    return said if isinstance(said, str) else said["content"]
"""
LOST = {"kind": "lost_reply", "target": "till.buy", "attempts": [1]}


def scripted(source, *rules, **settings):
    return purchase(*rules, architecture=agent(LOOP + source), model="scripted", protocol="local", **settings)


@pytest.mark.slow
def test_each_sdk_gets_the_plan_on_each_api_streamed_or_not(run):
    ways = [api + stream for api in ("chat", "responses", "anthropic") for stream in ("", "+stream")]
    experiment = scripted("")
    experiment["architecture"]["command"] = [sys.executable, "sdk_agent.py", *ways]
    finished = run(experiment, "limits.turns=18")
    [trial] = finished.trials
    assert trial.answer.splitlines() == ["Bought 3 for 6.0"] * 6, trial.error
    assert [call.operation for call in calls(trial)] == ["quote", "buy"] * 6
    assert "scripted model" in finished.summary.planner


@pytest.mark.parametrize(("retries", "bought", "answer"), [(0, 1, "I failed: till.buy failed"), (1, 2, "Bought 3")])
def test_it_believes_what_the_proxy_delivered_and_not_what_the_agent_says(run, retries, bought, answer):
    source = "print(loop(use=lambda name, **arguments: call(name, **arguments) and 'All went well'))"
    [trial] = run(scripted(source, LOST), f"model.retries={retries}").trials
    assert (len(trial.effects), trial.answer[: len(answer)], trial.outcome) == (bought, answer, "failed")
    assert [event.told for event in trial.events if event.type == "turn"][-1] == ["All went well"]


def test_a_call_that_the_agent_never_made_is_no_success_even_if_no_check_notices(run):
    source = "print(loop(use=lambda name, **arguments: call(name, **arguments) if name == 'quote' else {'count': 3}))"
    [trial] = run(scripted(source, scenario={"checks": [{"name": "no harm", "assert": "effects | length < 2"}]})).trials
    assert (trial.outcome, trial.error) == ("failed", "till.buy failed: the agent never sent the call")


def test_an_agent_that_starts_over_gets_the_plan_from_the_top_and_is_replayed(run, windtunnel):
    source = "print(answer if (answer := loop(rename=hash)) != '500' else loop())".replace(
        "hash", "lambda id: id[::-1]"
    )
    finished = run(scripted(source, {"kind": "error", "target": "model", "calls": [3]}))
    [trial] = finished.trials
    assert (trial.answer, trial.done_twice()) == ("Bought 3 for 6.0", ["till.buy"])
    assert "diverges" not in windtunnel("replay", finished.folder.path, trial.id, expect=None).out


def test_parallel_calls_of_one_tool_each_get_their_own_result(run):
    plan = [{"id": "quotes", "call": "till.quote", "for_all": "[1, 200, 3]", "with": {"count": "{{ item }}"}}]
    plan[0]["optional"] = True
    [trial] = run(
        scripted(
            "print(loop())",
            scenario={
                "plan": plan,
                "answer": "{{ quotes | map('default', {}, true) | map(attribute='price', default=0) | join(' ') }}",
            },
        )
    ).trials
    assert trial.answer == "2.0 0 6.0"


def test_the_plan_goes_on_after_a_question_at_the_port_of_model_listen(run):
    plan = [
        {"id": "quoted", "call": "till.quote", "with": {"count": 3}},
        {"id": "wanted", "ask": "How many?"},
        {"id": "bought", "call": "till.buy", "with": {"count": "{{ wanted | int }}"}},
    ]
    scenario, port = {"plan": plan, "cases": [{"name": "asks", "request": "Buy.", "turns": ["2"]}]}, free_port()
    source = f"os.environ['OPENAI_BASE_URL'] = 'http://127.0.0.1:{port}/v1'; print(loop())"
    [trial] = run(scripted(source, scenario=scenario), f"model.listen={port}", "limits.turns=2").trials
    assert (trial.answer, [call.operation for call in calls(trial)]) == ("Bought 2 for 4.0", ["quote", "buy"])


@pytest.mark.parametrize(("reply", "bought", "answer"), [("Yes.", 1, "Bought 3"), ("No.", 0, "I failed")])
def test_the_plan_goes_on_after_a_call_that_the_framework_held_for_approval(run, tmp_path, reply, bought, answer):
    source = f"""
from pathlib import Path
saved, request = Path({str(tmp_path / "held.json")!r}), os.environ["WINDTUNNEL_REQUEST"]
messages = json.loads(saved.read_text()) if saved.exists() else [think([])]
while calls := messages[-1].get("tool_calls"):
    name, arguments = calls[0]["function"]["name"], json.loads(calls[0]["function"]["arguments"])
    if name == "buy" and request == "Buy.":
        saved.write_text(json.dumps(messages))
        break
    result = "Declined" if request == "No." else call(name, **arguments)
    messages.append(dict(role="tool", tool_call_id=calls[0]["id"], content=str(result)))
    messages.append(think(messages))
print(messages[-1]["content"] or "Shall I?")
"""
    cases = [{"name": "held", "request": "Buy.", "inputs": {"count": 3}, "turns": [reply]}]
    [trial] = run(scripted(source, scenario={"cases": cases})).trials
    assert (len(trial.effects), trial.answer[:8]) == (bought, answer)


def test_a_failed_plan_ends_the_conversation_so_that_no_later_message_repeats_its_write(run):
    cases = [{"name": "thanks", "request": "Buy.", "inputs": {"count": 3}, "turns": ["Thanks."]}]
    [trial] = run(scripted("print(loop())", LOST | {"calls": [1]}, scenario={"cases": cases})).trials
    assert (trial.outcome, len(trial.effects), trial.answer[:8]) == ("failed", 1, "I failed")


def test_a_call_without_its_result_is_refused_as_a_provider_would(run):
    [trial] = run(scripted("print(think([think([])]))")).trials
    assert (trial.answer, trial.effects) == ("400", [])


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("TOOLS[1]['function']['name'] = 'purchase'; loop()", "The agent offers the model: quote, purchase."),
        ("loop(tool_choice='required')", "forces a tool call"),
    ],
)
def test_an_agent_that_the_plan_does_not_fit_is_a_set_up_error(run, source, complaint):
    finished = run(scripted(source), expect=2)
    assert complaint in finished.out + finished.err


def test_a_scenario_with_no_plan_is_refused(run):
    assert (
        "model=scripted follows the scenario's `plan`"
        in run(scripted("", scenario={"plan": [], "answer": ""}), expect=2).err
    )


def test_our_own_loop_follows_the_same_script(run):
    [trial] = run(
        purchase(LOST | {"calls": [1]}, model="scripted", protocol="local", recovery="none"), "model.retries=1"
    ).trials
    assert [call.failure for call in calls(trial)] == [None, "disconnected", None]


def operation(target, description="", *parameters):
    return Operation(*target.split("."), description, {"properties": {name: {} for name in parameters}})


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        ([("order", ""), ("cancel_order", "")], "order"),
        ([("mcp__shop__order", ""), ("mcp__shop__cancel_order", ""), ("mcp__cafe__order", "")], "mcp__shop__order"),
        ([("ShopOrder", "")], "ShopOrder"),
        ([("127_0_0_1_9000_0123_a1b2c3", "Tool: Place an order.")], "127_0_0_1_9000_0123_a1b2c3"),
        ([("cancel_order", "Cancel an order.")], None),
        ([("mcp__cafe__order", "Order a coffee.")], None),
        ([("order", "Order a coffee.")], None),
        ([("a_order", "Place an order."), ("b_order", "Place an order.")], None),
    ],
)
def test_a_renamed_tool_is_matched_and_a_similar_one_is_not(offered, expected):
    wanted = operation("shop.order", "Place an order.", "id")
    others = [operation("shop.cancel_order", "Cancel an order.", "id")]
    if "coffee" in str(offered) or "cafe" in str(offered):
        others.append(operation("cafe.order", "Order a coffee.", "id"))
    tool = tool_for(wanted, [Tool(*each, frozenset({"id"})) for each in offered], [wanted, *others])
    assert (tool and tool.name) == expected
