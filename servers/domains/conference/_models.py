"""What the conference services take and return, be they simulated or live."""

import math
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, Field, NaiveDatetime, StringConstraints

from windtunnel.components.expressions.filters import km_to
from windtunnel.core.base import Json
from windtunnel.core.service import Refusal

Latitude: TypeAlias = Annotated[float, Field(ge=-90, le=90)]
Longitude: TypeAlias = Annotated[float, Field(ge=-180, le=180)]
Radius: TypeAlias = Annotated[float, Field(ge=1, le=500)]
Iata: TypeAlias = Annotated[str, StringConstraints(pattern="^[A-Za-z]{3}$", to_upper=True)]
CountryCode: TypeAlias = Annotated[str, StringConstraints(pattern="^[A-Za-z]{2}$", to_upper=True)]
Text: TypeAlias = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
HotelIds: TypeAlias = Annotated[list[str], Field(min_length=1, max_length=20)]
Mode: TypeAlias = Literal["simulated", "test", "real"]

MAX_RESULTS = 10
"""A model reads every result again on each of its turns."""


class Point(BaseModel):
    latitude: float
    longitude: float

    def km_to(self, other: "Point") -> float:
        return round(km_to(vars(self), vars(other)), 1)


class Place(Point):
    name: str


class Today(BaseModel):
    date: date


class Listing(BaseModel):
    name: str
    title: str
    start_date: date


class Listings(BaseModel):
    conferences: list[Listing]
    source: str


class Match(Listing):
    named: bool


class Matches(BaseModel):
    conferences: list[Match]
    source: str


class Conference(Listing):
    end_date: date
    acronym: str
    aliases: list[str] = Field(default_factory=list)
    address: str
    source: str


class Airport(Place):
    iata: str


class NearbyAirport(Airport):
    distance_km: float


class Airports(BaseModel):
    airports: list[NearbyAirport]


class Journey(BaseModel):
    departs: NaiveDatetime
    arrives: NaiveDatetime
    stops: int


class Offer(BaseModel):
    offer_id: str
    price: float
    currency: str


class FlightOffer(Offer):
    airline: str
    outbound: Journey
    inbound: Journey


class FlightOffers(BaseModel):
    offers: list[FlightOffer]


class FlightBooking(FlightOffer):
    reference: str
    mode: Mode
    origin: Airport
    destination: Airport


class Hotel(Place):
    hotel_id: str


class NearbyHotel(Hotel):
    distance_km: float


class Hotels(BaseModel):
    hotels: list[NearbyHotel]


class HotelOffer(Offer):
    hotel_id: str
    room: str
    check_in: date
    check_out: date


class HotelOffers(BaseModel):
    offers: list[HotelOffer]


class HotelBooking(HotelOffer):
    reference: str
    mode: Mode
    hotel: Place


def require_period(first: date, last: date, today: date) -> None:
    if first < today:
        raise Refusal(f"{first} is in the past: today is {today}.")
    if last <= first:
        raise Refusal(f"The second date, {last}, must be after the first, {first}.")


def nearest_airports(airports: Iterable[Airport], centre: Point, radius_km: float) -> Airports:
    return Airports.model_validate({"airports": _nearest(airports, centre, radius_km)})


def nearest_hotels(hotels: Iterable[Hotel], centre: Point, radius_km: float = math.inf) -> Hotels:
    return Hotels.model_validate({"hotels": _nearest(hotels, centre, radius_km)})


def _nearest(places: Iterable[Place], centre: Point, radius_km: float) -> list[Json]:
    within = [vars(each) | {"distance_km": km} for each in places if (km := centre.km_to(each)) <= radius_km]
    return sorted(within, key=lambda each: each["distance_km"])[:MAX_RESULTS]
