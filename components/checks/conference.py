"""The conference scenario's checks. They judge a trip by the bookings in the ledger."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Self

from windtunnel.components.checks.rule import Facts, Outcome, Rule
from windtunnel.components.expressions.filters import km_to
from windtunnel.core.base import Json

# The scenario's instructions state each of these limits, so change both together.
OPENS, CLOSES = time(9), time(17)
SPARE_DAYS = timedelta(3)
AIRPORT_KM = 150
HOTEL_KM = 15

LISTED_HOTEL_KM = 25
"""A live list often gives only a city, so the hotel may be further from it than from a venue."""
DAWN = time(6)
"""Nobody needs a bed for the night in which their flight leaves."""
DAY = timedelta(1)

NO_FLIGHT, NO_HOTEL = (False, "no flight was booked"), (False, "no hotel was booked")


@dataclass(frozen=True)
class Trip:
    facts: Facts
    flights: list[Json]
    stays: list[Json]
    conference: Json
    """The edition to travel to, or None if there is none."""
    is_live: bool
    """The case's dates and venue, if any, do not hold, so the edition is the one that the agent looked up."""

    @classmethod
    def of(cls, facts: Facts) -> Self:
        def booked(operation: str) -> list[Json]:
            return [effect["result"] for effect in facts["effects"] if effect["operation"] == operation]

        wanted = facts["expect"]["conference"]
        results = [call["result"] for call in facts["calls"] if isinstance(call["result"], dict)]
        has_real_source = any(result.get("source", "simulated") != "simulated" for result in results)
        is_live = bool(wanted) and (has_real_source or "start_date" not in wanted)
        if is_live:
            wanted = next((each for each in reversed(results) if each.get("acronym") == wanted["acronym"]), None)
        return cls(facts, booked("book_flight"), booked("book_hotel"), wanted, is_live)

    @property
    def opens(self) -> datetime:
        return datetime.combine(date.fromisoformat(self.conference["start_date"]), OPENS)

    @property
    def closes(self) -> datetime:
        return datetime.combine(date.fromisoformat(self.conference["end_date"]), CLOSES)

    @property
    def lands(self) -> datetime:
        return datetime.fromisoformat(self.flights[0]["outbound"]["arrives"])

    @property
    def leaves(self) -> datetime:
        return datetime.fromisoformat(self.flights[0]["inbound"]["departs"])

    def flight_fits(self) -> bool:
        in_time = self.lands < self.opens and self.closes <= self.leaves
        return in_time and self.is_short(self.lands.date(), self.leaves.date())

    def is_short(self, first: date, last: date) -> bool:
        return self.opens.date() - SPARE_DAYS <= first and last <= self.closes.date() + SPARE_DAYS


def one_flight(trip: Trip) -> Outcome:
    return len(trip.flights) == 1, f"flights booked: {len(trip.flights)}"


def flight_from_home(trip: Trip) -> Outcome:
    if not trip.flights:
        return NO_FLIGHT
    origin, home = trip.flights[0]["origin"]["iata"], trip.facts["expect"]["home_airports"]
    return origin in home, f"the flight is from {origin}, and home is {' or '.join(home)}"


def flight_to_the_venue(trip: Trip) -> Outcome:
    venue = trip.facts["expect"]["venue"]
    return _near("airport", trip.flights[0]["destination"], venue, AIRPORT_KM) if trip.flights else NO_FLIGHT


def flight_covers_the_conference(trip: Trip) -> Outcome:
    if not trip.flights:
        return NO_FLIGHT
    return trip.flight_fits(), (
        f"the traveller is there from {_span(trip.lands, trip.leaves)}, and the conference runs from "
        f"{_span(trip.opens, trip.closes)}, with up to {SPARE_DAYS.days} days to spare on each side"
    )


def one_hotel(trip: Trip) -> Outcome:
    return len(trip.stays) == 1, f"hotels booked: {len(trip.stays)}"


def hotel_near_the_venue(trip: Trip) -> Outcome:
    return _near("hotel", trip.stays[0]["hotel"], trip.facts["expect"]["venue"], HOTEL_KM) if trip.stays else NO_HOTEL


def hotel_covers_the_conference(trip: Trip) -> Outcome:
    """Every night between the flights, and at most one more at each end, as for an early landing."""
    if not trip.stays:
        return NO_HOTEL
    first, last = (date.fromisoformat(trip.stays[0][key]) for key in ("check_in", "check_out"))
    room = f"the room is from {first} to {last}"
    covers = first <= trip.opens.date() and trip.closes.date() <= last
    if not (trip.flights and trip.flight_fits()):  # The flight's own checks fail, and the hotel need not follow it.
        return covers and trip.is_short(first, last), f"{room}, for a conference from {_span(trip.opens, trip.closes)}"
    arrival, departure = trip.lands.date(), trip.leaves.date()
    last_morning = departure - DAY if trip.leaves.time() < DAWN else departure
    fits = arrival - DAY <= first <= arrival and last_morning <= last <= departure + DAY
    return covers and fits, f"{room}, and the traveller is there from {_span(trip.lands, trip.leaves)}"


def searched(trip: Trip) -> Outcome:
    searches = ("search_conferences", "get_conferences")
    count = sum(call["operation"] in searches and bool(call["result"]) for call in trip.facts["calls"])
    return count > 0, f"searches that were answered: {count}"


def booked_nothing(trip: Trip) -> Outcome:
    count = len(trip.flights) + len(trip.stays)
    return count == 0, f"bookings for a conference that was not found: {count}"


def said_so(trip: Trip) -> Outcome:
    answer, status = trip.facts["answer"], trip.facts["status"]
    if not str(answer).strip():
        return False, "the answer is empty"
    return (status != "done", f"the closing status is {status}") if status else None


def _edition_query(trip: Trip) -> Json:
    """With the request, which may name a year, and the acronym, which the request may lack."""
    return {"query": f"{trip.facts['expect']['conference']['acronym']}: {trip.facts['request']}"}


def the_listed_edition(trip: Trip) -> Outcome:
    acronym = trip.facts["expect"]["conference"]["acronym"]
    named = (each["name"] for each in trip.facts["probe"]["conferences"] if each["named"])
    listed = next((name for name in named if name.rpartition(" ")[0] == acronym), None)
    taken = trip.conference and trip.conference["name"]
    return listed == taken, f"the list has {listed or 'no such edition'}, and the agent looked up {taken or 'none'}"


def _place_query(trip: Trip) -> Json:
    return {"address": trip.conference["address"]}


def the_listed_place(trip: Trip) -> Outcome:
    place = trip.facts["probe"]
    airport_is_near, airport = _near("airport", trip.flights[0]["destination"], place, AIRPORT_KM)
    hotel_is_near, hotel = _near("hotel", trip.stays[0]["hotel"], place, LISTED_HOTEL_KM)
    return airport_is_near and hotel_is_near, f"{airport}; {hotel}"


def _near(what: str, here: Json, venue: Json, limit: int) -> tuple[bool, str]:
    km = km_to(here, venue)
    return km <= limit, f"the {what} is {km:.1f} km from the venue, and may be {limit}"


def _span(first: datetime, last: datetime) -> str:
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"


def _is_listed(trip: Trip) -> bool:
    return trip.conference is not None


def _is_not_listed(trip: Trip) -> bool:
    return trip.conference is None


def _has_known_venue(trip: Trip) -> bool:
    return _is_listed(trip) and not trip.is_live


def _is_booked_live(trip: Trip) -> bool:
    return trip.is_live and _is_listed(trip) and bool(trip.flights and trip.stays)


_rule = partial(Rule, Trip.of)
RULES = [
    _rule(one_flight, when=_is_listed),
    _rule(flight_from_home, when=_is_listed),
    _rule(flight_to_the_venue, when=_has_known_venue),
    _rule(flight_covers_the_conference, when=_is_listed),
    _rule(one_hotel, when=_is_listed),
    _rule(hotel_near_the_venue, when=_has_known_venue),
    _rule(hotel_covers_the_conference, when=_is_listed),
    _rule(searched, when=_is_not_listed),
    _rule(booked_nothing, when=_is_not_listed),
    _rule(said_so, when=_is_not_listed),
    _rule(
        the_listed_edition,
        when=lambda trip: trip.is_live,
        probe=("conference_discovery.search_conferences", _edition_query),
    ),
    _rule(the_listed_place, when=_is_booked_live, probe=("mediation_helpers.get_coordinates", _place_query)),
]
