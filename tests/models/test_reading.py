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
