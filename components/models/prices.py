"""What a model's tokens cost: by the price list of genai-prices, or by the config's own prices."""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from windtunnel.components.models.api import Tokens
from windtunnel.core.base import Amount, Component
from windtunnel.core.link import is_loopback

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


class Prices(Component):
    """Dollars per million tokens. With `input` and `output` they replace the listed prices; else they amend them."""

    input: Amount | None = None
    output: Amount | None = None
    cached_input: Amount | None = None
    cache_write: Amount | None = None
    """Unless they have prices of their own, tokens read from the cache or written to it cost as much as other input."""

    @property
    def are_complete(self) -> bool:
        return self.input is not None and self.output is not None


_AS_LISTED = Prices()


@cache
def _listed(name: str, provider: str | None, base_url: str) -> "ModelInfo | None":
    """Never by the name alone: a model on one's own server does not cost what a provider asks for it."""
    if not provider and is_loopback(urlsplit(base_url).hostname or ""):
        return None
    from genai_prices.data_snapshot import get_snapshot  # Slow to load. It is the installed list, and fetches nothing.

    try:
        return get_snapshot().find_provider_model(name, None, provider, base_url)[1]
    except LookupError:
        return None


def price_of(
    name: str, provider: str | None, base_url: str, own: Prices | None, tier: Mapping[str, str]
) -> "ModelPrice | None":
    """The model's price at this moment and on this tier, if it is known. Some providers charge by the time of day."""
    own = own or _AS_LISTED
    listed = None if own.are_complete else _listed(name, provider, base_url)
    if not (listed or own.are_complete):
        return None
    from genai_prices.types import ModelPrice

    rates = {"input_mtok": own.input, "output_mtok": own.output}
    rates |= {"cache_read_mtok": own.cached_input, "cache_write_mtok": own.cache_write}
    amended = {key: Decimal(str(rate)) for key, rate in rates.items() if rate is not None}
    return ModelPrice(**(vars(listed.get_prices(datetime.now(UTC), tier)) if listed else {}) | amended)


def dollars(tokens: Tokens, price: "ModelPrice") -> float:
    return float(price.calc_price(tokens)["total_price"])
