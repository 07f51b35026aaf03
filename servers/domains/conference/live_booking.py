"""`booking` on live APIs: flights from Duffel, hotels from LiteAPI."""

from datetime import date

from pydantic import StrictBool

from windtunnel.core.errors import SetupError
from windtunnel.core.service import Service
from windtunnel.core.settings.server import secret_from
from windtunnel.servers.domains.conference import booking
from windtunnel.servers.domains.conference._duffel import Duffel
from windtunnel.servers.domains.conference._liteapi import LiteApi
from windtunnel.servers.domains.conference._live import PrivateUrl, Traveller, counterpart

_TEST_PREFIXES = {"DUFFEL_ACCESS_TOKEN": "duffel_test_", "LITEAPI_API_KEY": "sand_"}
_MADE_UP = Traveller(
    title="ms",
    given_name="Wendy",
    family_name="Tunnel",
    gender="f",
    born_on=date(1990, 1, 1),
    nationality="GB",
    email="wendy.tunnel@example.com",
    phone_number="+442079460000",
    passport_number="000000000",
    passport_expires_on=date(date.today().year + 5, 1, 1),
)


def service(
    allow_real_bookings: StrictBool = False,
    traveller: Traveller | None = None,
    duffel_url: PrivateUrl = "https://api.duffel.com",
    liteapi_url: PrivateUrl = "https://api.liteapi.travel/v3.0",
    liteapi_booking_url: PrivateUrl = "https://book.liteapi.travel/v3.0",
) -> Service:
    keys = {variable: secret_from(variable) for variable in _TEST_PREFIXES}
    real = [variable for variable, prefix in _TEST_PREFIXES.items() if not keys[variable].startswith(prefix)]
    if real and not allow_real_bookings:
        raise SetupError(
            f"{real[0]} is not a test key, which starts with {_TEST_PREFIXES[real[0]]}, so every trial would spend "
            "real money. Use a test key, or set the booking server's option allow_real_bookings to true."
        )
    if real and not traveller:
        raise SetupError("Real bookings need a real person: set the booking server's option traveller.")

    who = traveller or _MADE_UP
    flights = Duffel(duffel_url, keys["DUFFEL_ACCESS_TOKEN"], who)
    hotels = LiteApi(
        liteapi_url, liteapi_booking_url, keys["LITEAPI_API_KEY"], who, "real" if "LITEAPI_API_KEY" in real else "test"
    )
    return counterpart(
        booking.service,
        flights.get_nearest_airports,
        flights.search_flight_offers,
        hotels.search_hotels_by_city,
        hotels.search_hotels_by_geocode,
        hotels.get_hotel_offers,
        flights.book_flight,
        hotels.book_hotel,
        credit="Through Duffel and LiteAPI.",
    )
