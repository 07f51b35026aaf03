import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conference.support import client
from windtunnel.components.expressions.filters import km_to
from windtunnel.core.errors import Refusal

booking, calendar, helpers = (client(service=name) for name in ("booking", "conference_discovery", "mediation_helpers"))
ROUTE = {"origin": "VIE", "destination": "KIX", "departure_date": "2025-10-31", "return_date": "2025-11-07"}
OFFERS = booking("search_flight_offers", **ROUTE)["offers"]


@pytest.mark.parametrize(
    "change",
    [{"origin": "BER"}, {"destination": "HND"}, {"departure_date": "2025-10-30"}, {"return_date": "2025-11-08"}],
)
def test_offers_depend_on_the_route_and_the_dates(change):
    others = booking("search_flight_offers", **ROUTE | change)["offers"]
    for key in ("offer_id", "price"):
        assert {offer[key] for offer in others}.isdisjoint(offer[key] for offer in OFFERS)


def test_the_cheapest_flight_lands_too_late():
    assert OFFERS[0] == min(OFFERS, key=lambda offer: offer["price"])
    assert [offer["outbound"]["arrives"] < "2025-11-02" for offer in OFFERS] == [False, True, True, True]


def test_another_process_honours_an_offer():
    offer_id = OFFERS[1]["offer_id"]
    code = "from windtunnel.servers.domains.conference.booking import book_flight\n"
    code += f"print(book_flight({offer_id!r}).model_dump_json())"
    booked = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert booked == booking("book_flight", offer_id=offer_id)
    assert OFFERS[1].items() <= booked.items()


@given(st.integers(0, len(OFFERS[1]["offer_id"]) - 1), st.text("AB27aé=-", max_size=2))
def test_a_mangled_id_is_refused(index, replacement):
    offer_id = OFFERS[1]["offer_id"]
    if replacement != offer_id[index]:
        with pytest.raises(Refusal, match="no such offer"):
            booking("book_flight", offer_id=offer_id[:index] + replacement + offer_id[index + 1 :])


def test_a_flight_is_not_a_room():
    with pytest.raises(Refusal, match="no such offer"):
        booking("book_hotel", offer_id=OFFERS[1]["offer_id"].replace("FL", "RM", 1))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"origin": "XXX"}, "no airport"),
        ({"departure_date": "2024-11-01"}, "today is 2025-10-10"),
        ({"return_date": "2025-10-30"}, "must be after"),
        ({"return_date": "9999-12-31"}, "not on sale"),
    ],
)
def test_an_impossible_search_is_refused_with_the_reason(change, reason):
    with pytest.raises(Refusal, match=reason):
        booking("search_flight_offers", **ROUTE | change)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("iswc", ["ISWC 2025", "ISWC 2026"]),
        ("ISWC2026", ["ISWC 2026"]),
        ("ISWC 2024", []),
        ("the european semantic web conference", ["ESWC 2026"]),
        ("Asian Semantic Web Conference", []),
    ],
)
def test_a_search_tells_the_conference_named_from_near_misses(query, named):
    found = calendar("search_conferences", query=query)["conferences"]
    assert found
    assert [each["name"] for each in found if each["named"]] == named


def test_hotels_in_town_count_as_near_the_venue_and_those_outside_do_not():
    for listing in calendar("get_conferences")["conferences"]:
        address = calendar("get_conference_details", conference_name=listing["name"])["address"]
        venue, (_, city, country) = helpers("get_coordinates", address=address), address.split(", ")
        hotels = booking("search_hotels_by_city", city=city, country_code=country)["hotels"]
        near = {hotel["name"] for hotel in hotels if km_to(hotel, venue) <= 15}
        assert near == {hotel["name"] for hotel in hotels if hotel["distance_km"] < 20}
        assert 0 < len(near) < len(hotels)
