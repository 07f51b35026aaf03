import json
import random
from urllib.parse import urlencode
from xml.sax.saxutils import escape

import pytest
from pydantic_core import SchemaValidator, core_schema

from windtunnel.core.blanking import MASK, Secrets
from windtunnel.core.secrets import fields, matching
from windtunnel.core.secrets.fields import secret_fields
from windtunnel.core.secrets.matching import Matcher
from windtunnel.core.secrets.names import is_secret

RANDOM = "q8Zr4LmW2xTb7KdV9nHs"
FORMATS = {
    "json": json.dumps,
    "json in json": lambda data: json.dumps({"text": json.dumps(data, indent=1)}),
    "three deep": lambda data: json.dumps(json.dumps({"text": json.dumps(data)})),
    "form": lambda data: urlencode({"a": 1, **data, "b": 2}),
    "nested form": lambda data: urlencode({f"user[{name}]": value for name, value in data.items()}),
    "url in json": lambda data: json.dumps({"next": f"https://a.test/x?{urlencode(data)}&b=2"}),
    "xml": lambda data: "".join(f"<a><{name}>{escape(value)}</{name}></a>" for name, value in data.items()),
    "multipart": lambda data: "".join(f'--b\r\nname="{name}"\r\n\r\n{value}\r\n--b--' for name, value in data.items()),
}


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_a_named_secret_is_found_in_any_format(write):
    for name, value in [("password", 'a "b" \\ é&<=\\'), ("SessionToken", f"{RANDOM}+/="), ("client_secret", RANDOM)]:
        assert {field.value for field in secret_fields(write({name: value}))} == {value}


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_a_secret_is_not_taken_for_a_count_or_an_empty_field(write):
    for name, value in [("tokenString", RANDOM), ("tokens_secret", RANDOM), ("password", "null,1"), ("pwd", "true1")]:
        assert {field.value for field in secret_fields(write({name: value}))} == {value}


def test_a_key_is_found_by_its_shape_after_text_that_is_not_ascii():
    before, key = "é 😀 \ud83d ", "ghp_" + (RANDOM * 2)[:36]
    assert Secrets(learns=True)(f"{before}{key}é") == f"{before}{MASK}é"


def test_the_names_that_people_give_their_keys():
    secret = "OPENAI_API_KEY_2 API_KEY_PROD SECRET_KEY_BASE DB_PWD PGPASSWORD GH_PAT apiKey x-goog-api-key client_token"
    assert [
        name for name in f"{secret} AWS_ACCESS_KEY_ID DD-APPLICATION-KEY".split() if not is_secret(name, RANDOM)
    ] == []
    plain = "Idempotency-Key ClientToken ClientRequestToken nextPageToken NextContinuationToken progressToken SecretId"
    assert [
        name for name in f"{plain} TOKEN_URL max_tokens publicKey OLDPWD PATH".split() if is_secret(name, RANDOM)
    ] == []


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"idempotency_key": RANDOM, "page_token": RANDOM, "key": RANDOM, "signature": RANDOM}),
        json.dumps({"total_tokens": 12345678, "token_count": 12345678, "token": "USDC", "token_type": "bearer"}),
        json.dumps({"password": {"type": "string"}, "secret": None, "pwd": "/home/ada", "token": "it has expired"}),
        "def login(password: str): token = get_token(); pass",
        "https://a.test/issues?key=PROJ-1234&pageToken=" + RANDOM,
    ],
)
def test_what_only_sounds_like_a_secret_is_left_alone(text):
    assert list(secret_fields(text)) == []


def test_a_private_key_is_blanked_line_by_line():
    lines = ["-----BEGIN RSA PRIVATE KEY-----", RANDOM * 3, RANDOM[::-1] + "==", "-----END RSA PRIVATE KEY-----"]
    blanked = Secrets(learns=True)(json.dumps("\n".join(lines)))
    assert json.loads(blanked).splitlines() == [lines[0], MASK, "[secret 2]", lines[3]]


def test_different_secrets_in_one_field_stay_different_and_equal_ones_equal():
    secrets = Secrets(["first-1", "second-2", "token-3"])
    writes = [{"token": "token-3"}, {"new": "first-1"}, {"new": "second-2"}, {"new": "first-1"}]
    assert secrets.blank(writes) == [{"token": MASK}, {"new": MASK}, {"new": "[secret 2]"}, {"new": MASK}]


def test_a_long_run_still_finds_its_early_secrets_and_keeps_a_bounded_number(monkeypatch):
    monkeypatch.setattr(matching, "MAX_SECRETS", 400)
    matcher, keys = Matcher(), [f"{RANDOM}{number:03}" for number in range(401)]
    for key in keys:
        matcher.add(key)
    for offset in range(9):
        assert [span.secret for span in matcher.spans("x" * offset + keys[200])] == [keys[200]]
    assert list(matcher.spans(keys[0])) == []


def test_the_quick_first_pass_turns_down_no_text_that_holds_a_secret(monkeypatch):
    parts = [
        ["", "githubPat", '{"', '\\"', "?", "&", "<", "user%5B", "é ", "\ud83d", "İ", "a://b"],
        [*fields._STEMS, "password", "api_key", "apiKey", "TOKEN", "tokens", "Tokens", "\u212aey", "signature", ""],
        ["", "", "s", "String", "_prod", "_PAT", "²", "]", "%5D"],
        ["", "", '"', '\\"', '\\\\\\"', "'"],
        [":", ": ", " : ", "=", " = ", ">", "\r\n\r\n", ":\t", " Bearer ", "\nbearer "],
        ["", "", '"', '\\"', "'"],
        [RANDOM, f"null{RANDOM}", "1234", "²²²²", "hunter", "null", "true", ",", "}", f"é{RANDOM}"],
        ["", '"', '\\"', "'", ",", "}", "</a>", "@host", "\r\n"],
    ]
    draw = random.Random(0)
    texts = ["".join(map(draw.choice, parts)) for _ in range(20_000)]
    found = [list(secret_fields(text)) for text in texts]
    assert sum(map(bool, found)) > 1000
    monkeypatch.setattr(fields, "_WORTH_A_SEARCH", SchemaValidator(core_schema.any_schema()))
    assert [text for text, quick in zip(texts, found, strict=True) if quick != list(secret_fields(text))] == []
