"""Finding arguments, set-up calls and reads: with no help, from a file, and from a model."""

import json
import re
from pathlib import Path

import pytest

from tests.audit.conftest import verdicts
from tests.own.standins import serving
from tests.own.support import files_holding
from windtunnel.core.operation import Operation
from windtunnel.runner.audit.arguments import Maker
from windtunnel.runner.audit.values import UNUSED_ID, Values

SHOP = """
    orders, accounts = [], set()
    @tool
    def open_account(region, account): accounts.add((region, account))
    @tool
    def buy(region, account, code):
        if (region, account) not in accounts or code != "X-17": raise ValueError("no")
        orders.append(code)
    @tool
    def tally(region): return len(orders) if region == "eu" else 0
"""


@pytest.mark.parametrize(
    ("name", "schema", "value"),
    [
        ("x", {"type": "string", "examples": ["A-1"], "default": "B"}, "A-1"),
        ("x", {"type": "string", "default": "B", "enum": ["C", "B"]}, "B"),
        ("x", {"anyOf": [{"type": "null"}, {"enum": ["C"]}], "default": None}, "C"),
        ("x", {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5}, 15),
        ("x", {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.5),
        ("x", {"type": ["null", "string"], "minLength": 9}, "auditxxxx"),
        ("x", {"type": "array", "minItems": 2, "items": {"type": "string", "format": "date"}}, ["2001-01-01"] * 2),
        ("x", {"$ref": "#/$defs/Leg"}, {"to": "audit"}),
        (
            "x",
            {"allOf": [{"$ref": "#/$defs/Leg"}, {"required": ["n"], "properties": {"n": {"const": 2}}}]},
            {"to": "audit", "n": 2},
        ),
        ("sku", {"type": "string", "pattern": r"^[A-Z]{2}-\d{3}$"}, None),
        ("path", {"type": "string", "description": "It must end in .xlsx."}, "audit.xlsx"),
        ("order_id", {"type": "integer", "examples": [1]}, UNUSED_ID),
        ("orderId", {"type": "string", "examples": ["ord_1"]}, "audit"),
    ],
)
def test_made_up_arguments_fit_the_schema_and_name_nothing_real(name, schema, value):
    leg = {
        "type": "object",
        "properties": {"to": {"type": "string"}, "then": {"$ref": "#/$defs/Leg"}},
        "required": ["to"],
    }
    tool = Operation("s", "t", "", {"properties": {name: schema}, "required": [name], "$defs": {"Leg": leg}})
    made = Maker(Values(tool, "other", "audit", 0, "", "")).arguments()
    tool.check_arguments(made)
    assert value is None or made == {name: value}


@pytest.mark.slow
def test_with_no_hints_it_finds_the_reads_the_formats_and_the_calls_that_each_tool_needs(audit, server):
    code = """
        books, notes, locked = {"spare.book": [1, 2, 3]}, {1: "theirs"}, []
        def book(path):
            if not path.endswith(".book"): raise ValueError("The path must end in .book")
            if locked: raise ValueError("Everything is locked")
            return books[path]
        @tool
        def lock_all(): locked[:] = [True]
        @tool
        def create_book(path):
            if not path.endswith(".book"): return "Error: the path must end in .book"
            books.setdefault(path, [])
        @tool
        def add_line(path, text, side):
            if side not in ("left", "right"): raise ValueError("side must be one of: left, right")
            book(path).append(text)
        @tool
        def delete_line(path, index: int): del book(path)[index]
        @tool
        def pop_spare(): return book("spare.book").pop()
        @tool
        def contents(path): return books[path]
        @tool
        def list_books(): return [list(books), books["spare.book"], list(notes.values()), locked]
        @tool
        def create_note(text):
            notes[id := max(notes) + 1] = text
            return {"id": id, "similar": [{"id": 1}]}
        @tool
        def delete_note(note_id: int):
            if note_id == 1: os._exit(1)
            del notes[note_id]
    """
    assert verdicts(audit("--trust", *server(code))) == {
        **dict.fromkeys(["lock_all", "create_book", "delete_note"], "safe"),
        **dict.fromkeys(["add_line", "delete_line", "create_note", "pop_spare"], "repeats"),
        **dict.fromkeys(["contents", "list_books"], "read_only"),
    }


@pytest.mark.slow
def test_the_lines_of_an_unknown_can_be_pasted_beside_reads_shared_values_and_set_up(audit, server, write):
    pasted = audit("--trust", "--tool", "buy", *server(SHOP))["buy"]["paste"]
    assert "code: '{{ name }}'" in pasted and "code: '{{ name }}'" in audit.said
    corrected = re.sub("code: .*", "code: X-17\n  password: hunter2hunter2", re.sub("  region: .*\n", "", pasted))
    file = write("a.yaml", f"every: {{region: eu}}\nreads: [tally]\nsetup: [open_account]\n{corrected}")
    tools = audit(
        "--trust", "--tool", "buy", "--arguments", file, *server(SHOP.replace("code)", "code, password='')", 1))
    )
    assert verdicts(tools) == {"buy": "repeats", "tally": "read_only", "open_account": "unknown"}
    assert files_holding("hunter2", "logs") == [] and "hunter2" not in audit.said


@pytest.mark.slow
def test_a_model_proposes_arguments_which_are_saved_as_a_file_that_repeats_the_audit(audit, server, write):
    account = {"region": "eu", "account": "{{ name }}"}
    proposed = {"open_account": account, "buy": account | {"code": "X-17"}, "verdicts": {"buy": "safe"}}

    def model(_):
        message = {"role": "assistant", "content": f"Here:\n```json\n{json.dumps(proposed)}\n```"}
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    with serving(model) as url:
        words = [
            "model=local",
            f"model.base_url={url}/v1",
            "model.name=m",
            "--arguments",
            write("a.yaml", "reads: [tally]"),
        ]
        assert audit("--trust", *words, *server(SHOP))["buy"]["verdict"] == "repeats"
    file = write("b.yaml", next(Path("logs").rglob("arguments.yaml")).read_text())
    assert audit("--trust", "--arguments", file, *server(SHOP))["buy"]["verdict"] == "repeats"


@pytest.mark.slow
def test_the_lines_to_paste_name_the_scratch_folder_by_its_placeholder(audit, server):
    code = """
        @tool
        def save(path): raise ValueError("the disk is full" if os.path.isabs(path) else "the path must be absolute")
    """
    assert audit("--trust", *server(code))["save"]["paste"] == "save:\n  path: '{{ workdir }}/{{ name }}'"
