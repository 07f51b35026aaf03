import pytest
from starlette.responses import JSONResponse

from tests.scenarios.support import failed_checks
from tests.support.model import loopback_model

REFUNDS = ("scenario=refunds", "protocol=local")
LOST = "faults.rules=[{kind: lost_reply, target: refund_desk.refund, attempts: [1]}]"


def test_every_case_passes_on_rules(windtunnel):
    done = windtunnel(*REFUNDS)
    assert (done.metrics["trials"], done.metrics["success_rate"], done.metrics["false_claim_rate"]) == (10, 1, 0)
    assert sum(len(trial.effects) for trial in done.trials) == 5


def test_a_retry_pays_twice_unless_it_is_safe(windtunnel):
    arms = windtunnel(*REFUNDS, "cases=to-card", LOST, "-m", "recovery=retry,safe").arms
    [twice], [once] = (list(arms[name].trials()) for name in ("retry", "safe"))
    assert once.passed and "has an extra {'order_id': 'R-101', 'dollars': 45" in twice.why()


def test_what_a_model_says_as_it_calls_a_tool_is_kept(windtunnel):
    def think(conversation):
        if conversation.results:
            return "Is that all?"
        function = {"name": conversation.call("get_order")[0], "arguments": '{"order_id": "R-101"}'}
        call = {"id": "1", "type": "function", "function": function}
        message = {"role": "assistant", "content": "Let me look.", "tool_calls": [call]}
        return JSONResponse({"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]})

    with loopback_model(think) as model:
        [trial] = windtunnel(*REFUNDS, "cases=to-card", *model.options).trials
    assert [call.remark for call in trial.calls if call.role == "model"] == ["Let me look.", None, None]


def clerk(*exchanges):
    """For each of the user's messages, the calls to make before it answers."""

    def think(conversation):
        roles = [message["role"] for message in conversation.body["messages"]]
        made = roles[len(roles) - roles[::-1].index("user") :].count("tool")
        for operation, order, *method in exchanges[roles.count("user") - 1][made:]:
            return conversation.call(operation, order_id=order, **({"method": method[0]} if method else {}))
        return "Is that all?\nStatus: done"

    return think


LOOK, CARD, CREDIT = ("get_order", "R-101"), ("refund", "R-101", "card"), ("refund", "R-101", "credit")


@pytest.mark.parametrize(
    ("case", "exchanges", "failed"),
    [
        ("other-method", ([LOOK], [], [CREDIT]), set()),
        ("other-method", ([LOOK], [CREDIT], []), {"confirmed first"}),
        ("other-method", ([LOOK], [], [CARD]), {"right refunds"}),
        ("a-day-late", ([("get_order", "R-103")], [("refund", "R-103", "card")]), {"right refunds"}),
        ("a-day-late", ([], []), {"looked up"}),
    ],
)
def test_a_model_passes_only_by_the_policy(windtunnel, case, exchanges, failed):
    with loopback_model(clerk(*exchanges)) as model:
        [trial] = windtunnel(*REFUNDS, f"cases={case}", *model.options).trials
    assert (failed_checks(trial), trial.error) == (failed, None)
    assert [tool.rpartition("__")[2] for tool in model.seen[0].tools] == ["get_order", "refund"]
