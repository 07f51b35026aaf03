"""Hotels from LiteAPI, version 3.0.

Its offer ids run to some 900 characters, more than a model can be trusted to copy. Ours name the hotel, the dates and
a digest of the room and its price, and a booking looks that offer up again.
"""

import hashlib
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial
from statistics import median

from windtunnel.core.base import Json
from windtunnel.core.errors import UNKNOWN_OUTCOME, Failure, FailureKind
from windtunnel.core.service import IDEMPOTENCY_KEY, Refusal
from windtunnel.servers.domains.conference._live import MAX_PAGES, Api, Traveller, placing_order
from windtunnel.servers.domains.conference._models import (
    MAX_RESULTS,
    CountryCode,
    Hotel,
    HotelBooking,
    HotelIds,
    HotelOffer,
    HotelOffers,
    Hotels,
    Latitude,
    Longitude,
    Mode,
    Place,
    Point,
    Radius,
    Text,
    nearest_hotels,
    require_period,
)

PAGE_SIZE = 200
NO_AVAILABILITY = 2001
_KINDS: dict[int, FailureKind] = {
    4040: "refused",  # The offer has lapsed. It comes as 408, and the others as 400.
    2010: "internal",  # The booking is not confirmed.
    2013: "internal",  # The supplier did not confirm, or its reply could not be read.
    2014: "internal",  # The booking is incomplete.
    4005: "internal",  # A booking with this clientReference exists already.
    5000: "internal",  # LiteAPI's own error, which can come after the payment.
}
_OFFER_ID = re.compile(r"(.+)/(\d{4}-\d\d-\d\d)/(\d{4}-\d\d-\d\d)/[0-9a-f]{10}")


class LiteApi:
    def __init__(self, url: str, booking_url: str, key: str, traveller: Traveller, mode: Mode) -> None:
        headers = {"X-API-Key": key, "Accept": "application/json"}
        self._api = Api("LiteAPI", url, headers, key, _search_complaint)
        self._booking_api = Api("LiteAPI", booking_url, headers, key, _complaint, _kind)
        self._traveller = traveller
        self._mode = mode

    async def search_hotels_by_city(self, city: Text, country_code: CountryCode) -> Hotels:
        hotels = await self._hotels(cityName=city, countryCode=country_code)
        if not hotels:
            return Hotels(hotels=[])
        latitudes, longitudes = [each.latitude for each in hotels], [each.longitude for each in hotels]
        return nearest_hotels(hotels, Point(latitude=median(latitudes), longitude=median(longitudes)))

    async def search_hotels_by_geocode(
        self, latitude: Latitude, longitude: Longitude, radius_km: Radius = 50
    ) -> Hotels:
        hotels = await self._hotels(latitude=latitude, longitude=longitude, radius=round(radius_km * 1000))
        return nearest_hotels(hotels, Point(latitude=latitude, longitude=longitude), radius_km)

    async def get_hotel_offers(self, hotel_ids: HotelIds, check_in: date, check_out: date) -> HotelOffers:
        offers = {offer.offer_id: offer for offer, _ in await self._rates(hotel_ids, check_in, check_out)}
        return HotelOffers(offers=sorted(offers.values(), key=lambda offer: offer.price)[:MAX_RESULTS])

    async def book_hotel(self, offer_id: Text) -> HotelBooking:
        offer, their_id = await self._find(offer_id)
        hotel = await self._api.get("data/hotel", _place, hotelId=offer.hotel_id)
        prebook = {"offerId": their_id, "usePaymentSdk": False}
        prebook_id, price = await self._booking_api.post("rates/prebook", _prebooking, prebook)
        if price > offer.price:
            raise Refusal(f"The price has risen from {offer.price} to {price} {offer.currency}. Search again.")

        def booking(data: Json) -> HotelBooking:
            if data["status"] != "CONFIRMED":
                raise ValueError(f"the status is {data['status']}")
            terms = vars(offer) | {"price": data["price"], "check_in": data["checkin"], "check_out": data["checkout"]}
            return HotelBooking(**terms, reference=data["bookingId"], mode=self._mode, hotel=hotel)

        who = self._traveller
        guest = {
            "firstName": who.given_name,
            "lastName": who.family_name,
            "email": who.email,
            "phone": who.phone_number,
        }
        order = {
            "prebookId": prebook_id,
            "clientReference": _client_reference(),
            "holder": guest,
            "guests": [guest | {"occupancyNumber": 1}],
            "payment": {"method": "ACC_CREDIT_CARD"},
        }
        with placing_order(f"for the client reference {order['clientReference']} in LiteAPI's dashboard"):
            return await self._place_order(order, booking)

    async def _place_order(self, order: Json, read: Callable[[Json], HotelBooking]) -> HotelBooking:
        """If the reply leaves the outcome unknown, look the booking up. Not finding it settles nothing."""
        reference = order["clientReference"]

        def listed(body: Json) -> HotelBooking:
            [found] = (each for each in body["data"] if each["clientReference"] == reference)
            return read(found)

        try:
            return await self._booking_api.post("rates/book", lambda body: read(body["data"]), order)
        except Failure as failure:
            if failure.kind in UNKNOWN_OUTCOME:
                with suppress(Failure):
                    return await self._booking_api.get("bookings", listed, clientReference=reference)
            raise

    async def _hotels(self, **where: Json) -> list[Hotel]:
        hotels: dict[str, Hotel] = {}
        for page in range(MAX_PAGES):
            found, count = await self._api.get("data/hotels", _page, **where, limit=PAGE_SIZE, offset=page * PAGE_SIZE)
            hotels |= {each.hotel_id: each for each in found}
            if count < PAGE_SIZE:
                break
        return list(hotels.values())

    async def _rates(self, hotel_ids: list[str], check_in: date, check_out: date) -> list[tuple[HotelOffer, str]]:
        require_period(check_in, check_out, date.today())
        search = {
            "hotelIds": hotel_ids,
            "checkin": str(check_in),
            "checkout": str(check_out),
            "occupancies": [{"adults": 1}],
            "currency": "EUR",
            "guestNationality": self._traveller.nationality,
            "maxRatesPerHotel": 3,
        }
        return await self._api.post("hotels/rates", partial(_offers, check_in, check_out), search)

    async def _find(self, offer_id: str) -> tuple[HotelOffer, str]:
        parts = _OFFER_ID.fullmatch(offer_id)
        try:
            stay = parts and ([parts[1]], date.fromisoformat(parts[2]), date.fromisoformat(parts[3]))
        except ValueError:
            stay = None
        for offer, their_id in await self._rates(*stay) if stay else ():
            if offer.offer_id == offer_id:
                return offer, their_id
        raise Refusal(f"There is no such offer, or it has lapsed: '{offer_id}'. Search again.")


def _code(body: Json) -> Json:
    return error.get("code") if isinstance(error := body.get("error"), dict) else None


def _complaint(body: Json) -> str | None:
    if _code(body) is None:
        return None
    return f"{body['error'].get('description') or body['error'].get('message')} ({_code(body)})"


def _search_complaint(body: Json) -> str | None:
    return None if _code(body) == NO_AVAILABILITY else _complaint(body)


def _kind(body: Json) -> FailureKind | None:
    return _KINDS.get(_code(body))


def _client_reference() -> str:
    """LiteAPI takes one booking for each. Attempts share one only if they share an idempotency key."""
    key = IDEMPOTENCY_KEY.get()
    return str(uuid.uuid5(uuid.NAMESPACE_URL, key) if key else uuid.uuid4())


def _page(body: Json) -> tuple[list[Hotel], int]:
    rows = body["data"] or []
    return [Hotel(**row, hotel_id=row["id"]) for row in rows if row.get("latitude") is not None], len(rows)


def _place(body: Json) -> Place:
    return Place(name=body["data"]["name"], **body["data"]["location"])


def _prebooking(body: Json) -> tuple[str, float]:
    return body["data"]["prebookId"], float(body["data"]["price"])


def _offers(check_in: date, check_out: date, body: Json) -> list[tuple[HotelOffer, str]]:
    """Each offer, with LiteAPI's id for it."""
    if body == "" or _code(body) == NO_AVAILABILITY:
        return []
    offers = []
    for hotel in body["data"]:
        for room_type in hotel["roomTypes"]:
            [rate] = room_type["rates"]
            [total] = rate["retailRate"]["total"]
            room = ", ".join(filter(None, (rate["name"], rate.get("boardName"))))
            digest = hashlib.blake2b(f"{room} {total['amount']}".encode(), digest_size=5).hexdigest()
            offer = HotelOffer(
                offer_id=f"{hotel['hotelId']}/{check_in}/{check_out}/{digest}",
                price=total["amount"],
                currency=total["currency"],
                hotel_id=hotel["hotelId"],
                room=room,
                check_in=check_in,
                check_out=check_out,
            )
            offers.append((offer, room_type["offerId"]))
    return offers
