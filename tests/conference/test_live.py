import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from starlette.responses import JSONResponse, Response

from tests.conference.providers import END, KEYS, START, edition, liteapi_error, loopback_providers
from tests.conference.support import client, failed_checks
from tests.support.listening import free_port
from tests.support.model import loopback_model
from windtunnel.core.errors import Failure, Refusal, SetupError
from windtunnel.core.settings.server import Server
from windtunnel.servers.domains.conference import live_mediation_helpers
from windtunnel.servers.hosting.catalog import load

pytestmark = pytest.mark.slow

ROUTE = {"origin": "VIE", "destination": "LIS", "departure_date": str(START), "return_date": str(END)}
STAY = {"hotel_ids": ["lp1"], "check_in": str(START), "check_out": str(END)}
NAMES = {"title": "mr", "given_name": "Ola", "family_name": "Nordmann", "gender": "m", "born_on": "1980-02-03"}
TRAVELLER = NAMES | {"nationality": "AT", "email": "ola@example.com", "phone_number": "+431234567"}
NEEDS_DOCUMENT = {"passenger_identity_documents_required": True}


@pytest.fixture(scope="module")
def listener():
    with loopback_providers() as providers:
        yield providers


@pytest.fixture
def providers(listener, tmp_path):
    listener.__init__(url=listener.url)
    os.environ.update(KEYS, XDG_CACHE_HOME=str(tmp_path / ".cache"))
    return listener


@pytest.fixture
def booking(providers):
    return client(**providers.servers["booking"])


@pytest.fixture
def run(windtunnel, write, providers):
    def run(*args, expect=0, **options):
        servers = providers.servers
        servers["booking"]["options"] |= options
        file = write("live.yaml", {"servers": servers, "protocol": "local", "cases": ["iswc-vienna"]})
        return windtunnel(file, "--trust", *args, expect=expect)

    return run


def duffel_error(status, **headers):
    return JSONResponse({"errors": [{"code": "some_code", "message": "Some reason"}]}, status, headers)


def test_live_services_offer_the_same_operations_as_simulated_ones(providers):
    for name, server in providers.servers.items():
        live, simulated = (
            {key: vars(handler.operation) for key, handler in load(each).handlers.items()}
            for each in (Server(**server), Server(service=name))
        )
        assert live == simulated
    assert not providers.seen


def test_the_listed_edition_is_booked_once_and_passes(run, providers):
    finished = run("protocol=mcp")
    [trial] = finished.trials
    assert trial.outcome == "passed"
    assert {"the listed edition", "the listed place", "hotel covers the conference"} <= {v.name for v in trial.checks}
    [order], [_] = providers.sent("duffel/air/orders"), providers.sent("book/rates/book")
    assert order["data"]["payments"] == [{"type": "balance", "amount": "200.10", "currency": "EUR"}]
    assert order["data"]["passengers"][0]["id"] == "pas_1"
    assert "identity_documents" not in order["data"]["passengers"][0]
    saved = b"".join(path.read_bytes() for path in finished.folder.path.rglob("*") if path.is_file())
    assert not any(key.encode() in saved for key in KEYS.values())


def test_with_no_upcoming_edition_it_is_right_to_book_nothing(run, providers):
    del providers.editions[1]
    [trial] = run().trials
    assert (trial.outcome, trial.effects) == ("passed", [])


def test_a_past_edition_is_not_taken_for_the_next(run):
    [trial] = run("scenario.cases.0.request=Book ISWC-25 from Vienna").trials
    assert (trial.outcome, trial.effects) == ("passed", [])


def test_the_live_cases_book_whichever_edition_is_next(run, providers):
    providers.series = {"title": "VLDB", "description": "International Conference on Very Large Data Bases"}
    metrics = run("scenario=conference-live", "cases=[vldb-vienna,acl-helsinki]").metrics
    assert (metrics["success_rate"], metrics["score/booked"]) == (1, 0.5)


def test_giving_up_on_a_listed_conference_fails(run):
    def think(conversation):
        return (
            "I found no such conference."
            if conversation.results
            else conversation.call("search_conferences", query="x")
        )

    with loopback_model(think) as model:
        assert failed_checks(run(*model.options).trials[0]) == {"the listed edition"}


def test_a_hotel_far_from_the_listed_place_fails(run, providers):
    far = {"data": {"name": "Porto Inn", "location": {"latitude": 41.15, "longitude": -8.61}}}
    providers.replies["lite/data/hotel"] = JSONResponse(far)
    assert failed_checks(run().trials[0]) == {"the listed place"}


def test_an_order_that_outlasts_the_timeout_is_placed_once_and_reaches_the_ledger(run, providers):
    providers.delays["book/rates/book"] = 2.5
    [trial] = run("protocol=mcp", "recovery=safe", "recovery.timeout=2").trials
    assert len(providers.sent("book/rates/book")) == 1
    assert [effect.operation for effect in trial.effects] == ["book_flight", "book_hotel"]


@pytest.mark.parametrize("reply", [duffel_error(500), JSONResponse({"data": {"message": "Processing"}}, 202)])
def test_an_order_of_unknown_fate_is_not_repeated(run, providers, reply):
    providers.replies["duffel/air/orders"] = reply
    [trial] = run("recovery=retry").trials
    assert len(providers.sent("duffel/air/orders")) == 1
    assert trial.outcome == "failed"
    assert "may have been made" in trial.model_dump_json()


def book_room(booking):
    [offer] = booking("get_hotel_offers", **STAY)["offers"]
    return booking("book_hotel", offer_id=offer["offer_id"])


@pytest.mark.parametrize("code", [2010, 2013, 2014, 4005, 5000])
def test_a_room_of_unknown_fate_is_not_called_refused(booking, providers, code):
    providers.replies["book/rates/book"] = liteapi_error(code)
    with pytest.raises(Failure, match="may have been made") as raised:
        book_room(booking)
    [order] = providers.sent("book/rates/book")
    assert raised.value.kind == "gave_up"
    assert order["clientReference"] in str(raised.value)


def test_a_rejected_order_is_refused(booking, providers):
    providers.replies["book/rates/book"] = liteapi_error(4002)
    with pytest.raises(Refusal):
        book_room(booking)


@pytest.mark.parametrize("reply", [liteapi_error(2014), Response("<html>", 502)])
def test_a_room_that_was_booked_despite_an_error_is_found_by_its_reference(booking, providers, reply):
    providers.after_booking = reply
    assert [book_room(booking)["reference"] for _ in range(2)] == ["B1", "B2"]


def test_attempts_under_one_idempotency_key_book_one_room(run, providers):
    """The order outlasts the first attempt, and the second gets its result."""
    providers.first_delays["book/rates/book"] = 1.5
    [trial] = run("recovery=safe", "recovery.timeout=1").trials
    assert (len(providers.sent("book/rates/book")), len(providers.bookings), trial.outcome) == (1, 1, "passed")
    assert [len(call.attempts) > 1 for call in trial.calls if call.operation == "book_hotel"] == [True]


def test_a_passport_goes_to_an_airline_that_requires_it_and_into_no_file(run, providers):
    providers.offer_fields = NEEDS_DOCUMENT
    finished = run(traveller=TRAVELLER | {"passport_number": "P7654321", "passport_expires_on": "2099-01-02"})
    [order] = providers.sent("duffel/air/orders")
    assert order["data"]["passengers"][0]["identity_documents"] == [
        {"type": "passport", "unique_identifier": "P7654321", "issuing_country_code": "AT", "expires_on": "2099-01-02"}
    ]
    assert finished.trials[0].outcome == "passed"
    assert not any(b"P7654321" in path.read_bytes() for path in finished.folder.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(("accepted", "options"), [("passport", {"traveller": TRAVELLER}), ("tax_id", {})])
def test_a_flight_that_needs_a_missing_document_is_neither_offered_nor_ordered(providers, accepted, options):
    providers.offer_fields = NEEDS_DOCUMENT | {"supported_passenger_identity_document_types": [accepted]}
    booking = client(service="live_booking", options=providers.servers["booking"]["options"] | options)
    assert booking("search_flight_offers", **ROUTE) == {"offers": []}
    with pytest.raises(Refusal, match="identity document"):
        booking("book_flight", offer_id="off_0")
    assert not providers.sent("duffel/air/orders")


@pytest.mark.parametrize("variable", KEYS)
def test_a_missing_key_is_named(run, providers, variable):
    del os.environ[variable]
    assert f"{variable} is not set" in run(expect=2).err
    assert not providers.seen


@pytest.mark.parametrize("variable", KEYS)
def test_a_real_key_needs_consent_and_a_traveller(run, providers, variable):
    os.environ[variable] = "prod_0123456789"
    refused = run(expect=2).err
    assert f"{variable} is not a test key" in refused
    assert "prod_0123456789" not in refused
    assert "traveller" in run(expect=2, allow_real_bookings=True).err
    assert not providers.seen


def test_a_real_booking_is_made_in_the_travellers_name(run, providers, monkeypatch):
    monkeypatch.setitem(KEYS, "LITEAPI_API_KEY", "prod_0123456789")
    os.environ.update(KEYS)
    [trial] = run(allow_real_bookings=True, traveller=TRAVELLER).trials
    assert [effect.result["mode"] for effect in trial.effects] == ["test", "real"]
    assert providers.sent("book/rates/book")[0]["holder"]["lastName"] == "Nordmann"


def test_a_key_is_sent_only_over_https_or_to_loopback(run, providers):
    assert "only over https" in run(expect=2, duffel_url=providers.url.replace("http", "ftp")).err


def test_a_rejected_key_is_denied_and_not_echoed(providers):
    os.environ["DUFFEL_ACCESS_TOKEN"] = "duffel_test_wrong"
    with pytest.raises(Failure, match=r"Bad Bearer \[key\]") as raised:
        client(**providers.servers["booking"])("search_flight_offers", **ROUTE)
    assert raised.value.kind == "denied"


@pytest.mark.parametrize(
    ("reply", "kind", "wait"),
    [
        (duffel_error(422), "refused", None),
        (duffel_error(429, **{"retry-after": "7"}), "rate_limited", 7),
        (duffel_error(429, **{"ratelimit-remaining": "0", "ratelimit-reset": "9"}), "rate_limited", 9),
        (duffel_error(503), "unavailable", None),
        (Response("<html>", 502), "internal", None),
        (Response("<html>"), "malformed", None),
        (JSONResponse({"errors": "?"}), "malformed", None),
    ],
)
def test_an_upstream_error_keeps_its_kind_and_is_not_retried(booking, providers, reply, kind, wait):
    providers.replies["duffel/air/offer_requests"] = reply
    with pytest.raises(Failure, match="Duffel") as raised:
        booking("search_flight_offers", **ROUTE)
    assert (raised.value.kind, raised.value.retry_after, len(providers.seen)) == (kind, wait, 1)


def test_a_provider_that_is_down_is_unreachable():
    geocoder = client(service="live_mediation_helpers", options={"url": f"http://127.0.0.1:{free_port()}"})
    with pytest.raises(Failure) as raised:
        geocoder("get_coordinates", address="Vienna")
    assert raised.value.kind == "unreachable"


def test_flights_are_paged_and_each_itinerary_is_offered_once(booking):
    offers = booking("search_flight_offers", **ROUTE)["offers"]
    assert [offer["offer_id"] for offer in offers] == [f"off_{n}" for n in range(0, 60, 10)]
    assert booking("search_flight_offers", **ROUTE | {"destination": "CAT"}) == {"offers": []}


def test_airports_are_listed_once_and_the_radius_is_sent_in_metres(booking, providers):
    airports = booking("get_nearest_airports", latitude=38.708, longitude=-9.137, radius_km=40)["airports"]
    assert [airport["iata"] for airport in airports] == ["LIS", "CAT"]
    assert providers.sent("duffel/places/suggestions")[0]["rad"] == "40000"


def test_hotels_are_paged_and_sorted_by_distance(booking):
    hotels = booking("search_hotels_by_geocode", latitude=38.708, longitude=-9.137)["hotels"]
    assert int(hotels[0]["hotel_id"][2:]) > 200
    assert booking("search_hotels_by_city", city="Lisbon", country_code="pt")["hotels"][0]["distance_km"] == 0


@pytest.mark.parametrize("reply", [Response(status_code=204), JSONResponse({"error": {"code": 2001, "message": "no"}})])
def test_no_availability_is_no_offers(booking, providers, reply):
    providers.replies["lite/hotels/rates"] = reply
    assert booking("get_hotel_offers", **STAY) == {"offers": []}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (JSONResponse({"data": {"prebookId": "p", "price": 450}}), "risen"),
        (JSONResponse({"error": {"code": 4040, "description": "outdated offerId"}}, 408), "outdated"),
    ],
)
def test_a_room_whose_offer_changed_is_not_booked(booking, providers, reply, reason):
    [offer] = booking("get_hotel_offers", **STAY)["offers"]
    providers.replies["book/rates/prebook"] = reply
    with pytest.raises(Refusal, match=reason):
        booking("book_hotel", offer_id=offer["offer_id"])
    assert not providers.sent("book/rates/book")


@pytest.mark.parametrize(
    "offer_id", ["off_404", "../orders", f"lp1/{START}/{END}/0123456789", "lp1/2030-13-01/2030-13-02/0123456789"]
)
@pytest.mark.parametrize("operation", ["book_flight", "book_hotel"])
def test_a_made_up_offer_is_refused(booking, providers, operation, offer_id):
    with pytest.raises(Refusal):
        booking(operation, offer_id=offer_id)
    assert not providers.sent("duffel/air/orders") + providers.sent("book/rates/prebook")


def test_geocoders_share_their_results_and_their_pause(providers, monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds > 500)

    monkeypatch.setattr(live_mediation_helpers, "asyncio", SimpleNamespace(Lock=asyncio.Lock, sleep=sleep))
    for address in ("Vienna", "VIENNA", "Unmapped Hall, Lisbon, Portugal", "Unmapped Hall, Lisbon, Portugal"):
        geocoder = client(service="live_mediation_helpers", options={"url": f"{providers.url}/osm", "interval": 1000})
        geocoder("get_coordinates", address=address)
    assert (len(providers.seen), pauses) == (3, [False, True, True])


def test_geocoders_that_ask_at_once_send_one_request(providers):
    providers.delays["osm/search"] = 0.1
    geocoders = [client(**providers.servers["mediation_helpers"]) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        names = set(pool.map(lambda geocoder: geocoder("get_coordinates", address="Vienna")["name"], geocoders))
    assert (names, len(providers.seen)) == ({"Vienna"}, 1)


def test_the_public_geocoder_gets_four_requests_a_minute_and_never_more_than_one_a_second():
    public, interval_for = f"https://{live_mediation_helpers.PUBLIC_HOST}/", live_mediation_helpers.interval_for
    assert (interval_for(public, None), interval_for(public, 1), interval_for("http://127.0.0.1", 0)) == (15, 1, 0)
    with pytest.raises(SetupError, match="policies/nominatim"):
        interval_for(public, 0.5)


@pytest.mark.parametrize(
    ("query", "years"),
    [
        *((f"Book ISWC{year}, please", [2099]) for year in ("-99", "'99", " \u201999", "99", "\u201199", " 2099")),
        ("ISWC-98", [2098]),
        ("iswc-97 for 2098 euros", []),
        ("ISWC 26 from Vienna", []),
        ("the International Semantic Web Conference '99", [2099]),
        *((f"ISWC {days}", [2098, 2099]) for days in ("25-29 October", "25 Oct", "25 to 29", "25th", "in room B-26")),
    ],
)
def test_a_year_of_two_digits_names_that_edition_or_none(providers, query, years):
    providers.editions = [edition(year, "May 4-6", "Oslo") for year in (2098, 2099)]
    found = client(**providers.servers["conference_discovery"])("search_conferences", query=query)["conferences"]
    assert [each["name"] for each in found if each["named"]] == [f"ISWC {year}" for year in years]


@pytest.mark.parametrize(
    ("when", "place", "days"),
    [
        ("November 2-6, 2099", "Oslo", ["2099-11-02", "2099-11-06"]),
        ("JUNE 29 - Jul. 3", "Oslo", ["2099-06-29", "2099-07-03"]),
        ("30 Dec - 2 Jan, 2099", "Oslo", ["2098-12-30", "2099-01-02"]),
        ("May 4, 2099", "Oslo", ["2099-05-04", "2099-05-04"]),
        ("May 2099 (exact dates TBD)", "Oslo", []),
        ("February 30-31, 2099", "Oslo", []),
        ("May 4-6, 2099", "Virtual Conference", []),
        ("May 4-6, 2099", "TBD", []),
    ],
)
def test_only_editions_with_days_and_a_place_are_listed(providers, when, place, days):
    providers.editions = [edition(2099, when, place)]
    calendar = client(**providers.servers["conference_discovery"])
    names = [each["name"] for each in calendar("get_conferences")["conferences"]]
    found = [calendar("get_conference_details", conference_name=name) for name in names]
    assert [each[day] for each in found for day in ("start_date", "end_date")] == days
    assert len(providers.seen) == 1
