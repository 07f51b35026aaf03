import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.endpoint import APIS, reply
from windtunnel.components.models.apis import APIS as BY_NAME
from windtunnel.components.models.conversation import ModelConversation
from windtunnel.components.models.schemas import fitted
from windtunnel.core.text import embedded_json

MARKUP = st.lists(st.sampled_from(["<think>", "</think>", "```", "```json\n", "{}", "[1, 2]", "\n", " a "])).map(
    "".join
)


def heard(api, *args):
    return ModelConversation(BY_NAME[api], "").add_reply(reply(api, *args))


@given(MARKUP, st.sampled_from(APIS), st.sampled_from(["{}", "<think>[0]</think>\n{}", "```json\n{}\n```"]))
def test_json_keeps_the_markup_in_its_strings(text, api, wrapping):
    value = {"body": text}
    written = wrapping.replace("{}", json.dumps(value))
    assert heard(api, "", ("write", written)).calls[0].arguments == value
    assert embedded_json(heard(api, written).text) == value


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("<think>Hm.</think>\n\nSeven.", "Seven."),
        ("Hm, seven?\n</think>\nSeven.", "Seven."),
        ("<think>Hm, and", ""),
        ("Wrap it in <think>notes</think> tags.", None),
        ("Strip the <think> tag.", None),
        ("Close it with `</think>` or </think> alone.", None),
        ("Like this:\n```\n</think>\n```", None),
    ],
)
def test_only_thoughts_that_come_before_an_answer_are_left_out(said, answer):
    assert heard("chat", said).text == (said if answer is None else answer)


DRAFT, FINAL = '{"total": 1, "unit": "kg"}', '{"total": 3}'


@pytest.mark.parametrize(
    "said",
    [
        f"My draft:\n```json\n{DRAFT}\n```\nOn a second reading: {FINAL}",
        f"First {DRAFT}, but no.\n```json\n{FINAL}\n```",
        f"{DRAFT}\n{FINAL}",
        f"See [1] and [the list](x). {FINAL} [2, 3]",
        f'{FINAL}, from the result {{"price": {{"total": 9}}}}.',
        f'In the form {{"total": <number>}}, for {{name}} :-[ it is {FINAL}',
        f'```json\n{{"total": \n```\nAgain: {FINAL}',
        f"[Answer: {FINAL}]",
    ],
)
def test_of_several_pieces_of_json_the_answer_is_the_last_of_the_wanted_shape(said):
    assert embedded_json(said, like={"total": 0, "unit": ""}) == {"total": 3}


@pytest.mark.parametrize(
    "final", ['{"total": 3', "{'total': 3}", "{total: 3}", '{"was": {"total": 2}, "total": 3, "note": "a "b""}']
)
def test_a_draft_does_not_stand_in_for_an_answer_that_is_broken(final):
    said = f"```json\n{DRAFT}\n```\nNo: {final}"
    assert embedded_json(said, like={"total": 0}) == said


def test_a_citation_is_not_the_list_that_was_asked_for():
    assert embedded_json('["a"], see [1]') == embedded_json('["a"], see [1, 2]', like=["x"]) == ["a"]


def test_two_calls_that_were_run_together_are_not_made_as_one():
    assert heard("chat", "", ("write", DRAFT + FINAL)).calls[0].arguments == DRAFT + FINAL


@pytest.mark.parametrize(
    ("ending", "is_cut_off"),
    [
        ({"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}, True),
        ({"finish_reason": "content_filter: RECITATION"}, True),
        ({"finish_reason": "model_context_window_exceeded"}, True),
        ({"finish_reason": "stop", "native_finish_reason": "UNEXPECTED_TOOL_CALL"}, True),
        ({"finish_reason": "stop", "native_finish_reason": "SAFETY"}, True),
        ({"finish_reason": "eos", "native_finish_reason": "end_turn"}, False),
        ({}, False),
    ],
)
def test_a_reply_that_broke_off_is_known_in_each_providers_words(ending, is_cut_off):
    assert bool(BY_NAME["chat"].read({"choices": [{"message": {}} | ending]}).cut_off) == is_cut_off


def of(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


CARD, CASH = of(kind={"const": "card"}, last4={"type": "string"}), of(kind={"const": "cash"})
PAYMENTS = [{"kind": "card", "last4": "1234"}, {"kind": "cash"}]


@pytest.mark.parametrize(
    ("schema", "valid"),
    [
        ({"oneOf": [{"$ref": "#/$defs/card"}, CASH], "$defs": {"card": CARD}}, PAYMENTS),
        ({"allOf": [of(kind={}), {"anyOf": [CARD, CASH]}]}, PAYMENTS),
        ({"$ref": "#/definitions/card", "definitions": {"card": CARD}}, PAYMENTS[:1]),
        (
            of(kind={"$ref": "#/$defs/tree"}) | {"$defs": {"tree": {"items": {"$ref": "#/$defs/tree"}}}},
            [{"kind": [[]]}],
        ),
    ],
)
@pytest.mark.parametrize("inline_refs", [True, False])
def test_a_fitted_schema_is_a_plain_object_that_takes_what_the_original_does(schema, valid, inline_refs):
    sent, _ = fitted(schema, inline_refs=inline_refs)
    assert not {"oneOf", "anyOf", "allOf", "$ref"} & sent.keys()
    assert (sent["type"], "kind" in sent["required"]) == ("object", True)
    assert all(jsonschema_rs.is_valid(sent, each) for each in valid)


def test_only_what_a_provider_refuses_is_changed():
    plain = of(**{"$ref": {"default": {"type": "array"}}, "type": {"enum": ["array"]}})
    assert fitted(plain, inline_refs=True) == (plain, [])
    listed = of(tags={"type": "array", "items": {}})
    assert fitted(of(tags={"type": "array"}), inline_refs=True) == (listed, ["`items` added to an array"])
    doubling = {f"d{n}": of(a={"$ref": f"#/$defs/d{n + 1}"}, b={"$ref": f"#/$defs/d{n + 1}"}) for n in range(40)}
    sent, _ = fitted({"$ref": "#/$defs/d0", "$defs": doubling | {"d40": {}}}, inline_refs=True)
    assert len(json.dumps(sent)) < 100_000
