"""Which requests are the same, which operation each calls, and what a reply says was done."""

import uuid
from datetime import UTC, datetime

import pytest

from windtunnel.components.protocols.http.operations import operation_named
from windtunnel.core.settings.tool_rules import ToolRules
from windtunnel.core.writes.fields import key_of
from windtunnel.core.writes.replies import acceptance, show_two_effects
from windtunnel.core.writes.sameness import PATH, Write, compare

NOW = 1_800_000_000
A, B = (str(uuid.uuid5(uuid.NAMESPACE_DNS, name)) for name in "ab")


def iso(seconds):
    return datetime.fromtimestamp(NOW + seconds, UTC).isoformat()


def differ(first, second, given="", **rules):
    writes = Write("pay", first, NOW, lambda: given), Write("pay", second, NOW + 2, lambda: given)
    return compare(*writes, ToolRules(**rules))


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("ref", A, B),
        ("label", f"order-{A.replace('-', '')}", f"order-{B.replace('-', '')}"),
        ("query", f'mutation {{ pay(ref: "{A}") }}', f'mutation {{ pay(ref: "{B}") }}'),
        ("ref", "01ARZ3NDEKTSV4RRFFQ69G5FAV", "01BX5ZZKBKACTAV9WEVGEMMVRZ"),
        ("sent", iso(0), iso(2)),
        ("expires", NOW + 3600, NOW + 3602),
        ("ts", str(NOW * 1000), str(NOW * 1000 + 2100)),
        ("oauth_nonce", 1, 2),
        ("access_token", "old", "new"),
        ("X-Signature", "q+/a==", "Zz9=="),
        ("meta[requestId]", "r-7", "r-8"),
    ],
)
def test_what_a_client_makes_anew_is_left_out_and_named(name, first, second):
    difference = differ({"cents": 5, name: first}, {name: second, "cents": 5.0})
    assert (difference.fresh, difference.other) == ([name], [])


@pytest.mark.parametrize(
    ("name", "first", "second", "given"),
    [
        ("cents", 500, 700, ""),
        ("memo", "Invoice 7", "Invoice #7", ""),
        ("invoice", A, B, f"Pay {A} and {B}."),
        ("request_id", 17, 18, "Approve 17 and 18."),
        ("customerId", A, B, ""),
        ("slot", iso(3600), iso(5400), ""),
        ("phone", "2125550101", "2125550102", ""),
        ("body", f"[9 bytes, sha256 {'a1' * 32}]", f"[9 bytes, sha256 {'b2' * 32}]", ""),
    ],
)
def test_two_different_orders_are_never_one(name, first, second, given):
    assert differ({name: first}, {name: second}, given).other == [name]


def test_an_id_in_the_path_counts_and_the_id_of_a_json_rpc_message_does_not():
    assert compare(Write(f"PUT /a/{A}", {}), Write(f"PUT /a/{B}", {})).other == [PATH]
    assert differ({"jsonrpc": "2.0", "id": 1}, {"jsonrpc": "2.0", "id": 2}).is_same


def test_identity_names_the_only_fields_that_count_in_an_operation_that_has_them():
    first, second = ({"order": {"who": "Ada", "ref": ref}, "memo": ref[:4]} for ref in (A, B))
    assert differ(first, second, identity=["who"]).ignored == ["order.ref", "memo"]
    assert differ(first, second, identity=["order.ref"]).other == ["order.ref"]
    assert differ(first, second, identity=["absent"]).other == ["memo"]
    assert differ(first, second, ignore=["memo"]).is_same


@pytest.mark.parametrize(
    ("sent", "arguments", "name", "writes"),
    [
        ("POST /carts/17/pay", {}, "POST /carts/{id}/pay", True),
        (f"DELETE /v2/users/{A}/cards/card_AbCdEfGhIjKl", {}, "DELETE /v2/users/{id}/cards/{id}", True),
        ("POST /v1beta1/jobs/j-9:cancel", {}, "POST /v1beta1/jobs/{id}:cancel", True),
        ("GET /rest/api/3/issue/AB-12.json", {}, "GET /rest/api/3/issue/{id}.json", False),
        ("POST /oauth2/payment_intents", {}, "POST /oauth2/payment_intents", True),
        ("POST /carts/qwxz/pay", {}, "POST /carts/{id}/pay", True),
        ("POST /customers/search", {}, "POST /customers/search", False),
        ("POST /token", {"grant_type": "refresh_token"}, "POST /token", False),
        ("POST /g", {"query": '# mutation\n{ a(note: "mutation {") }'}, "POST /g query a", False),
        ("POST /g", {"query": "query Q { a } mutation M { x: b }", "operationName": "M"}, "POST /g mutation b", True),
        ("POST /g", {"body": [{"query": "{ a }"}, {"query": "mutation { b }"}]}, "POST /g query a mutation b", True),
        ("POST /sql", {"query": "insert into t values ('{}')"}, "POST /sql", True),
        ("POST /", {"jsonrpc": "2.0", "method": "eth_getBalance"}, "POST / eth_getBalance", False),
        ("POST /", {"jsonrpc": "2.0", "method": "cart.getOrCreate"}, "POST / cart.getOrCreate", True),
        ("POST /", {"jsonrpc": "2.0", "method": "listen"}, "POST / listen", True),
    ],
)
def test_an_operation_has_one_name_in_every_trial(sent, arguments, name, writes):
    operation = operation_named("api", sent, arguments, ids={"qwxz"})
    assert (operation.name, operation.writes, sent in operation.names) == (name, writes, True)


def test_writes_may_name_an_operation_either_way_and_makes_no_write_of_a_query():
    def writes(glob, *request):
        return ToolRules(writes=[glob]).applied_to(operation_named("api", *request)).writes

    assert all(writes(f"POST /carts/{each}/pay", "POST /carts/17/pay") for each in ("17", "*", "{id}"))
    assert writes("POST /g", "POST /g", {"query": "mutation { a }"})
    assert not writes("POST /g", "POST /g", {"query": "{ a }"})
    assert writes("POST / getTicket", "POST /", {"jsonrpc": "2.0", "method": "getTicket"})


@pytest.mark.parametrize(
    ("reply", "accepted"),
    [
        ({"ok": False, "error": "not_ready"}, False),
        ({"Success": False}, False),
        ({"status": "declined", "id": "ch_1"}, False),
        ({"errcode": 40001}, False),
        ({"data": None, "errors": [{"message": "no"}]}, False),
        ({"data": {"pay": {"order": None, "userErrors": [{"message": "no"}]}}}, False),
        ({"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": "no funds"}}, False),
        ({"result": "Error: no such order"}, False),
        ('{"error": "sold out"}', False),
        ("Failed to charge the card", False),
        ({"ok": False, "error": "internal_error"}, None),
        ("Error: the gateway timed out", None),
        ({"id": "ch_1", "error": "the receipt was not sent"}, None),
        ({"data": {"pay": {"id": 1}}, "errors": [{"message": "no receipt"}]}, True),
        ({"id": 1, "error": None, "errors": [], "errcode": 0}, True),
        ({"id": 1, "state": "failed"}, True),
        ({"status": "rejected"}, True),
        ({"result": 500}, True),
        ("Error report 7 was filed", True),
    ],
)
def test_a_refusal_is_one_whatever_its_status(reply, accepted):
    assert acceptance(reply, ["POST /jobs/{id}/reject", {"state": "failed"}]) is accepted


@pytest.mark.parametrize(
    ("first", "second", "are_two"),
    [
        ({"id": "abc"}, {"id": "xyz"}, True),
        ({"balance": 90}, {"balance": 80}, True),
        ("Created note 1.", "Created note 2.", True),
        ({"rows": [1]}, {"rows": [1, 2]}, True),
        ({"id": 1, "requestId": "r1", "at": iso(0)}, {"id": 1, "requestId": "r2", "at": iso(1)}, False),
        ({"id": 1, "note": "created"}, {"id": 1, "note": "it was there", "copies": 2}, False),
        (f"Paid ch_1 for {A} in 12 ms", f"Paid ch_1 for {B} in 3 ms", False),
    ],
)
def test_the_replies_show_whether_a_key_was_ignored(first, second, are_two):
    assert show_two_effects(first, second, [A, B]) is are_two


def test_a_key_is_found_in_the_usual_places():
    names = ["Idempotency-Key", "x-idempotency-key", "PayPal-Request-Id", "X-Request-Id"]
    assert [key_of({}, {name: "k"}, None) for name in names] == ["k", "k", "k", None]
    assert key_of({"input": {"idempotencyKey": "k"}}, {}, None) == "k"
