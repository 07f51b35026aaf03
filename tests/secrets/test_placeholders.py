import base64
import json
from urllib.parse import parse_qs, quote, urlencode

from multidict import CIMultiDict

from windtunnel.core.wire.messages import Request
from windtunnel.core.wire.redaction import Placeholders, masked_placeholders, with_real

ORIGIN, SECRET, TOKEN = "https://api.test", "s3cr/et+va&lue=9", "xoxb-1234-q8Zr4LmW2xTb7KdV9nHs"
FORM = {"content-type": "application/x-www-form-urlencoded"}


def request(path="/", body="", **headers):
    return Request("POST", path, CIMultiDict(headers), body.encode())


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def test_a_token_that_is_handed_out_and_sent_back_has_one_placeholder():
    found, form = Placeholders(), urlencode({"client_id": "app", "client_secret": SECRET})
    found.learn(ORIGIN, request("/token", form, **FORM), body=json.dumps({"access_token": TOKEN}).encode())
    found.learn(ORIGIN, request(authorization=f"Bearer {TOKEN}"))
    assert found.blank([form, {"access_token": TOKEN}, f"Bearer {TOKEN}"]) == [
        "client_id=app&client_secret=placeholder0001",
        {"access_token": "xoxb-placeholder0002"},
        "Bearer xoxb-placeholder0002",
    ]
    assert [(place.part, place.name, place.is_issued) for place in found.places()] == [
        ("body", "client_secret", False),
        ("body", "access_token", True),
        ("header", "authorization", True),
    ]
    environment = {"ANY_NAME": SECRET, "CLIENT_ID": "app", "UNUSED_KEY": "q8Zr4LmW2xTb"}
    assert found.variables(environment) == {"ANY_NAME": "placeholder0001"}


def test_the_real_value_is_put_back_as_each_place_spells_it():
    sent = request("/?k=placeholder0001", "s=placeholder0001&t=placeholder0002", **FORM)
    sent.headers["authorization"] = basic("app:placeholder0001")
    real = with_real(sent, {"placeholder0001": SECRET})
    assert parse_qs(real.path[2:]) == {"k": [SECRET]}
    assert parse_qs(real.body.decode()) == {"s": [SECRET], "t": ["placeholder0002"]}
    assert real.headers["authorization"] == basic(f"app:{SECRET}")

    found = Placeholders(taken="placeholder0007")
    found.learn(ORIGIN, real)
    assert found.blank(real.headers["authorization"]) == basic("app:placeholder0008")
    assert masked_placeholders(found.blank(real.body.decode())) == masked_placeholders(sent.body.decode())


def test_a_secret_has_one_placeholder_whether_or_not_basic_authentication_encodes_it():
    found = Placeholders()
    found.learn(ORIGIN, request(authorization=basic(f"app:{quote(SECRET)}")))
    found.learn(ORIGIN, request(body=urlencode({"client_secret": SECRET})))
    assert found.blank([SECRET, basic(f"app:{quote(SECRET)}")]) == ["placeholder0001", basic("app:placeholder0001")]


def test_a_key_that_signs_gets_a_placeholder_though_it_is_never_sent():
    found, key_id = Placeholders(), "AKIA" + "Q3EGUW5ZT7KDV2NH"
    signed = f"AWS4-HMAC-SHA256 Credential={key_id}/20260101/x/s3/aws4_request, SignedHeaders=host, Signature=9f8e7d6c"
    found.learn(ORIGIN, request(authorization=signed))
    assert [place.is_signed for place in found.places()] == [True, True]
    assert found.variables({"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": "x"}) == {
        "AWS_ACCESS_KEY_ID": "placeholder0001",
        "AWS_SECRET_ACCESS_KEY": "placeholder0003",
    }


def test_a_weak_password_does_not_take_ordinary_words_with_it():
    found = Placeholders()
    for password in ("password", "abc", "welcome"):
        found.learn(ORIGIN, request(body=json.dumps({"password": password})))
    assert found.blank([{"password": "password"}, "password=abc&x=abc", {"welcome": "welcome, unwelcome"}]) == [
        {"password": "placeholder0001"},
        "password=placeholder0002&x=abc",
        {"welcome": "placeholder0003, unwelcome"},
    ]
    assert found.variables({"USER": "welcome", "DB_PASSWORD": "abc"}) == {"DB_PASSWORD": "placeholder0002"}


def test_a_secret_that_a_model_streams_in_pieces_is_replaced():
    text = json.dumps({"password": SECRET, "user": "ada"})
    events = [{"delta": {"arguments": text[at : at + 3]}} for at in range(0, len(text), 3)]
    joined = "".join(event["delta"]["arguments"] for event in Placeholders().blank_stream(events))
    assert json.loads(joined) == {"password": "placeholder0001", "user": "ada"}
