"""The stored format, and what counts as the same request in it."""

import asyncio
import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from multidict import CIMultiDict

from windtunnel.core.errors import SetupError
from windtunnel.core.wire.messages import Request, Response
from windtunnel.core.wire.redaction import Placeholders
from windtunnel.servers.proxy.playback import file
from windtunnel.servers.proxy.playback.aliases import Aliases, Origins
from windtunnel.servers.proxy.playback.bodies import StoredReply
from windtunnel.servers.proxy.playback.capture import Capture, blanked
from windtunnel.servers.proxy.playback.file import Entry, Head, Recording, read_recording
from windtunnel.servers.proxy.playback.kinds import kind_of

HEAD = '{"recording": 1, "at": "2026-01-01T00:00:00Z"}\n'
LINE = '{"kind": "http", "method": "GET", "url": "https://a.test/x", "reply": {"status": 200}}\n'


def read(text):
    Path("r.jsonl").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recording(Path("r.jsonl").resolve())


@pytest.mark.parametrize(
    ("body", "is_readable"),
    [
        ('{"a":1,"b":"é\u2028"}'.encode(), True),
        (b'{"a": [1, 2], "b": "\\u00e9"}', True),
        (b'{\n  "a": 1\n}\n', True),
        (b'{"a":1.10,"b":"\\/"}', False),
        (b'{"a":1,"a":2}', False),
        (b'"\\ud800"', False),
        (b"null", False),
        (b"[" * 150 + b"]" * 150, False),
        (b"\xff\x00\x89PNG", False),
        (b"a\r\nb", False),
        (b"", False),
    ],
)
def test_a_reply_is_played_back_byte_for_byte(body, is_readable):
    headers = CIMultiDict([("Link", "<a>"), ("Link", "<b>"), ("Date", "today")])
    entry = Entry(kind="http", method="GET", url="https://a.test/", reply=StoredReply.of(200, headers, body))

    [stored] = read(Recording(Head(recording=1, at=datetime.now(UTC)), {2: entry}).text()).entries.values()

    assert asyncio.run(stored.reply.response().read()) == body
    assert list(stored.reply.response().headers.items()) == [("link", "<a>"), ("link", "<b>")]
    assert (stored.reply.value is not None) == is_readable


@pytest.mark.parametrize(
    ("request_body", "status", "media_type", "reply_body"),
    [
        (b"{}", 999, "text/plain", b"Request denied"),
        (b"{}", 200, "text/event-stream", b"id: a\0b\nevent: c\0\ndata: 1\n\n"),
        (b"{}", 200, "text/event-stream", b"data: " + b"[" * 300 + b"]" * 300 + b"\n\n"),
        (b"[" * 300 + b"]" * 300, 200, "text/plain", b""),
        (b'{"a": NaN, "b": "\\ud800", "c": 1e999}', 200, "text/plain", b""),
    ],
    ids=["status", "nul", "deep event", "deep request", "odd values"],
)
def test_an_odd_exchange_is_recorded_and_read_again(request_body, status, media_type, reply_body):
    capture = Capture("https://a.test", Request("POST", "/x", body=request_body))
    capture.passing(Response(status, CIMultiDict({"content-type": media_type}), reply_body))
    entry = blanked(capture.entry("http"), Placeholders())

    [stored] = read(Recording(Head(recording=1, at=datetime.now(UTC)), {2: entry}).text()).entries.values()

    assert stored.reply.status == status


def test_a_file_as_an_editor_saves_it_reads_the_same():
    saved = "\ufeff" + f"{HEAD}\n{LINE}{LINE}".replace("\n", "\r\n").rstrip()

    assert read(saved) == read(HEAD + LINE + LINE)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "is empty"),
        (HEAD.replace("1,", '2, "new": 1,', 1), "has version 2, and this release reads 1"),
        (HEAD + "<<<<<<< HEAD\n", "line 2 is not what `record` writes"),
        (HEAD + LINE[:40], "line 2 is not what"),
        (HEAD + LINE.replace("https", "file"), "url"),
        (HEAD + LINE.replace("200", '200, "headers": {"a": "b\\r\\nc: d"}'), "headers"),
        (HEAD + LINE.replace("200", '200, "json": ' + "[" * 5000 + "]" * 5000), "recursion limit"),
        (HEAD + LINE * (file.MAX_ENTRIES + 1), "over the limit"),
        (HEAD.encode("utf-16"), "not text in UTF-8"),
    ],
    ids=lambda value: "" if len(value) > 40 else str(value),
)
def test_a_bad_file_is_refused_with_the_cause(text, why):
    with pytest.raises(SetupError, match=why):
        read(text)


@pytest.mark.parametrize(
    ("url", "body", "kind"),
    [
        ("https://a.test/openai/v1/chat/completions", {"messages": []}, "model"),
        ("https://sms.test/v1/messages", {"to": "1", "text": "Hi"}, "http"),
        ("https://a.test/v1/messages/count_tokens", {"messages": []}, "catalog"),
        ("https://a.test/x", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, "mcp"),
        (
            "https://a.test/x",
            {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": {"a": 1}}},
            "a2a",
        ),
        ("https://a.test/x", {"jsonrpc": "2.0", "id": 1, "method": "eth_sendTransaction"}, "http"),
        ("https://api.openai.com/v1/traces/ingest", {}, "telemetry"),
        ("https://a.test/v1/logs", {"resourceLogs": []}, "telemetry"),
        ("https://a.test/v1/logs", {"hours": 8}, "http"),
        ("https://a.test/login", {"grant_type": "refresh_token"}, "token"),
        ("https://a.test/login", {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer"}, "token"),
        ("https://a.test/grants", {"grant_type": "RSU", "shares": 100}, "http"),
        ("https://a.test/permissions", {"grant_type": "admin", "user": "ada"}, "http"),
        ("https://a.test/awards", {"grant_type": 2}, "http"),
        ("https://a.test/v1/tokens", {"card": "4242"}, "http"),
    ],
)
def test_a_request_is_known_by_what_it_sends(url, body, kind):
    host, _, path = url.removeprefix("https://").partition("/")

    assert kind_of(f"https://{host}", Request("POST", f"/{path}", body=json.dumps(body).encode())) == kind


def test_only_what_the_agent_made_itself_or_read_from_the_clock_may_differ():
    own, given, new = (str(uuid.UUID(int=number * 16**31 + 0xABC)) for number in (1, 2, 3))
    reply = StoredReply(status=200, value={"order": own, "customer": given})
    entries = [Entry(kind="http", method="PUT", url=f"https://a.test/{each}", reply=reply) for each in (own, given)]
    now = datetime.now(UTC)
    then = now - timedelta(days=30)
    aliases = Aliases(Origins([], entries), then)

    def is_alike(old, new):
        return aliases.request_like(old, new) == new

    assert is_alike(f"/orders/{own}", f"/orders/{new}")
    assert not is_alike(f"/customers/{given}", f"/customers/{new}")
    assert is_alike(str(then.date()), str(now.date()))
    assert not is_alike(str(then.date()), str(now.date() + timedelta(days=3)))
    assert is_alike(f"{then:%B %d, %Y}", f"{now:%B %d, %Y}")
    assert is_alike(f"{then:%A %d %b %Y}", f"{now:%A %d %b %Y}")
    assert not is_alike(f"{then:%B %d, %Y}", f"{now + timedelta(days=3):%B %d, %Y}")
    assert not is_alike("Tuesday 5 Sept 2028", "Friday 9 Mar 2029")
    assert is_alike(int(then.timestamp()), int(now.timestamp()))
    assert not is_alike(1234567890, 1234567890 + 30 * 86400)  # It is an account's number, too far from now for a time.
    assert is_alike("key=placeholder0001", "key=from-a-file")
    assert not is_alike(500000, 250000)
    assert not aliases.reads_alike("placeholder0001", "Error: no reply")
    assert not aliases.reads_alike("Paid 500000 in 3 ms", "Paid 250000 in 4 ms")
    codex = "Chunk ID: {}\nWall time: {} seconds\nOriginal token count: {}\nOutput:\npaid"
    assert aliases.reads_alike(codex.format("5a0d3b", 0.21, 49), codex.format("104233", 0.3, 40))
    aliases.learn_from_reply({"text": 'Made {"id":"ch_0001"} for 5000'}, {"text": 'Made {"id":"ch_0002"} for 6000'})
    assert aliases.translated("ch_0001 for 5000") == "ch_0002 for 5000"
    aliases.learn(own, new)
    assert aliases.translated({"order": own}) == {"order": new}
    assert not is_alike(f"/orders/{own}", f"/orders/{given}")


def test_a_time_of_day_may_differ_only_as_the_clock_does():
    now = datetime.now().astimezone().replace(second=7)
    then, other = now - timedelta(days=2, hours=5), now + timedelta(hours=12)
    aliases = Aliases(Origins([], []), then)

    def is_alike(old, new):
        return aliases.request_like(old, new) == new

    for form in ("%H:%M:%S", "%H:%M:%S.%f", "%I:%M:%S %p", "a table at %H:%M:%S"):
        assert is_alike(f"{then:{form}}", f"{now:{form}}")
        assert is_alike(f"{then + timedelta(hours=3):{form}}", f"{now + timedelta(hours=3):{form}}")  # an expiry
        assert is_alike(f"{then + timedelta(hours=8):{form}}", f"{now:{form}}")  # recorded in another zone
        assert not is_alike(f"{then:{form}}", f"{other:{form}}")
    assert not any(is_alike("19:00:00", f"{hour:02}:{minute}:00") for hour in range(24) for minute in (15, 30, 45))
    assert is_alike("done in 0:00:01.204511", "done in 0:02:01.377020")
    assert is_alike("7:00:00 pm", "19:00:00")
    assert not is_alike("30 Feb 2027", "31 Apr 2029")
    assert not is_alike(f"{then:%H:%M:%S}", f"{now:%Y-%m-%d}")
