"""Whatever an agent answers or a case file holds, reading it gives a value or a clear error."""

import csv
import gzip
import io
import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from starlette.responses import StreamingResponse

from tests.support.experiments import purchase
from tests.support.listening import listening
from windtunnel.components.expressions.figures import numbers, times
from windtunnel.core.errors import SetupError
from windtunnel.core.text import embedded_json, without_thinking
from windtunnel.core.wire import bodies
from windtunnel.runner.config.cases import read_cases
from windtunnel.runner.scoring.status import closing_status

SCALARS = st.none() | st.booleans() | st.integers() | st.text()
DATA = st.dictionaries(st.text(), st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3), max_leaves=5))
PROSE = st.text("abc .,:\n")
IN_FILES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=25).map("".join)


@pytest.mark.slow
@given(data=DATA, before=PROSE, after=PROSE, form=st.sampled_from(["{}", "```json\n{}\n```", "<think>[1]</think>{}"]))
def test_json_is_found_in_an_answer_as_it_was_written(data, before, after, form):
    text = form.format(before + json.dumps(data) + after) if "think" in form else before + form.format(json.dumps(data))
    assert embedded_json(without_thinking(text)) == data


@given(soup("{", "}", "[", "]", '"', "```", "<think>", "</think>", "Status:", "done", "7:30", " pm", "1,0", "\n"))
def test_any_answer_can_be_read(text):
    found = embedded_json(text)
    assert found == text or isinstance(found, dict | list)
    assert without_thinking(text) in text
    assert closing_status(text) in (None, "done", "failed", "unsure")
    assert all(len(reading) == 5 for readings in times(text) for reading in readings)
    assert all(isinstance(each, float) for each in numbers(text))


@pytest.mark.parametrize(
    "loop", ["{", "[", "```", "<think>", "</think>", " ", "\n", "Status: ", "status\n", "1,", "</a"]
)
@pytest.mark.timeout(60)
def test_an_answer_that_loops_does_not_stall_its_reader(loop):
    text = "Status " + loop * (200_000 // len(loop))
    assert (embedded_json(text), closing_status(text)) == (text, None)


@IN_FILES
@given(requests=st.lists(soup('"', ",", ";", "\n", "\t", "a").map(lambda text: f"<{text}>"), min_size=1), data=DATA)
def test_cases_are_read_as_they_were_written(tmp_path, requests, data):
    requests = [each.replace("\r", "") for each in requests]
    cases = [{"name": f"c{n}", "request": each, "inputs": {"x": data}} for n, each in enumerate(requests)]
    table = io.StringIO()
    rows = ([case["name"], case["request"], json.dumps(data)] for case in cases)
    csv.writer(table).writerows([["name", "request", "inputs.x:json"], *rows])
    for name, text in {"a.csv": table.getvalue(), "a.jsonl": "\n".join(map(json.dumps, cases))}.items():
        (tmp_path / name).write_bytes(text.encode())
        assert read_cases(tmp_path / name) == cases


@IN_FILES
@given(
    name=st.sampled_from(["a.csv", "a.jsonl"]),
    start=st.sampled_from(["name,request,", "name;request;inputs.a\n", '{"name": "a", "request": "b", "inputs": ']),
    rest=soup("inputs", "expect", ".", ":", "number", ",", ";", '"', "\n", "1", "e+99", "{", "}", "[", "]", "a"),
)
def test_any_case_file_is_read_or_refused(tmp_path, name, start, rest):
    (tmp_path / name).write_bytes((start + rest).encode())
    with suppress(SetupError):
        assert all("name" in case for case in read_cases(tmp_path / name))


@pytest.mark.slow
@pytest.mark.parametrize("headers", [{}, {"content-encoding": "gzip"}], ids=["plain", "compressed"])
def test_a_reply_that_never_ends_is_refused(run, monkeypatch, headers):
    async def endless(scope, receive, send):
        chunk = gzip.compress(b" " * 2**22) if headers else b" " * 2**16
        await StreamingResponse(iter(lambda: chunk, None), 200, headers, "application/json")(scope, receive, send)

    monkeypatch.setattr(bodies, "MAX_MESSAGE_BYTES", 2**20)
    with listening(endless, lifespan="off") as url:
        done = run(purchase(protocol="local", recovery="none"), "model=local", f"model.base_url={url}", expect=2)
    assert "over the limit of 1 MiB" in done.out + done.err
