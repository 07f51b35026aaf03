import asyncio
import gzip

import pytest
from starlette.responses import RedirectResponse, Response

from tests.lad.strangers import stranger
from tests.support.namespace import network_namespace
from windtunnel.components.protocols.lad.documents import CARD_PATH, LISTING_PATH
from windtunnel.components.protocols.lad.fetching import check_destination
from windtunnel.components.protocols.lad.search import Reach, Search
from windtunnel.core.errors import Failure, SetupError
from windtunnel.core.faults.rules import Faults
from windtunnel.core.network import Directory, Network
from windtunnel.core.trial.state import Trial

pytestmark = pytest.mark.slow


def search(browse_seconds=0.4, **reach):
    """The names found, with how each was, and all that went wrong."""

    async def run():
        network = Network(Directory())
        trial = Trial(setup=None, network=network, faults=Faults(), request="private")
        searching = Search(trial, Reach(browse_seconds=browse_seconds, **reach), {}, open_ended=True)
        try:
            return [(each.card.name, each.mechanism) for each in await searching.run()], " ".join(searching.problems)
        finally:
            await network.close()

    return asyncio.run(run())


def ask(provider):
    return search(0.01, urls=[provider.url])


def test_all_mechanisms_are_merged_and_a_dead_advertiser_is_left_out():
    with stranger("A") as a, stranger("B"), stranger("C", advertised=False) as c, stranger("Dead") as dead:
        dead.stop()
        found, problems = search(urls=[c.url, a.url.replace("127.0.0.1", "localhost")])
    assert found == [("A", "mdns"), ("B", "mdns"), ("C", "http")]
    assert dead.url in problems
    assert not a.posts


def test_when_mdns_finds_nothing_the_configured_addresses_are_a_fallback():
    with stranger(advertised=False) as provider:
        assert ask(provider) == ([("Kayak Hire", "http fallback")], "")
        provider.lists()
        assert ask(provider) == ([], "")


def test_an_advertiser_with_no_listing_is_found_by_the_path_in_its_advert():
    with stranger() as provider:
        del provider.pages[LISTING_PATH]
        assert search() == ([("Kayak Hire", "mdns")], "")


def test_a_redirect_is_followed_only_within_the_origin():
    with stranger(advertised=False) as provider, stranger(advertised=False) as elsewhere:
        provider.pages["/moved"] = provider.pages[LISTING_PATH]
        provider.pages[LISTING_PATH] = RedirectResponse("/moved")
        assert ask(provider)[0]
        provider.pages[LISTING_PATH] = RedirectResponse(LISTING_PATH)
        assert "redirects more than 3 times" in ask(provider)[1]
        provider.pages[LISTING_PATH] = RedirectResponse(elsewhere.url + LISTING_PATH)
        assert "another origin" in ask(provider)[1]
        assert not elsewhere.requests


def test_documents_that_are_too_big_or_not_valid_are_left_out_with_the_reason():
    with stranger(advertised=False) as provider:
        listing, card = provider.pages[LISTING_PATH], provider.pages[CARD_PATH]
        packed = Response(gzip.compress(b" " * 2**24), headers={"content-encoding": "gzip"})
        for path, page, reason in [
            (LISTING_PATH, listing | {"padding": "x" * 256 * 1024}, "over 256 KiB"),
            (LISTING_PATH, listing | {"agents": listing["agents"] * 101}, "at most 100 items"),
            (LISTING_PATH, listing | {"version": "2.0"}, "not a valid listing: version"),
            (LISTING_PATH, packed, "over 256 KiB"),
            (LISTING_PATH, listing | {"agents": [{"name": "x", "agent_card_url": "card.json"}]}, "not a plain http"),
            (CARD_PATH, [], "not a valid card"),
            (CARD_PATH, card | {"supportedInterfaces": []}, "names no address"),
        ]:
            provider.pages = {LISTING_PATH: listing, CARD_PATH: card, path: page}
            found, problems = ask(provider)
            assert not found and reason in problems


def test_at_most_eight_cards_are_read():
    with stranger(advertised=False) as provider:
        provider.lists(*(f"{provider.url}{CARD_PATH}?{number}" for number in range(20)))
        found, problems = ask(provider)
    assert (len(found), len(provider.requests)) == (8, 9)
    assert "only the first 8 cards" in problems


@pytest.mark.parametrize("host", ["localhost", "a.localhost.", "127.1", "0", "2130706433", "[::1]", "[::ffff:7f00:1]"])
def test_a_provider_elsewhere_cannot_point_at_this_machine(host):
    with pytest.raises(Failure, match="is on this machine"):
        check_destination(f"https://{host}/", "https://hotel.example", allow_http=True)


def test_an_unknown_interface_is_named():
    with pytest.raises(SetupError, match="no interface with IPv4 is 'wlan9'"):
        search(interfaces=["wlan9"])


def test_another_machine_is_heard_only_on_a_named_interface_and_needs_https(namespace):
    with network_namespace() as hotel:
        hotel.wire_to(namespace, "192.0.2.1", "192.0.2.2")
        with stranger("Public", host="192.0.2.1") as public, stranger("Private"), namespace.entered():
            assert search() == ([], "")
            found, problems = search(interfaces=["cable"])
            assert not found and public.url.replace("http:", "https:") in problems
            assert "is not https" in ask(public)[1]
            assert not public.requests
            for _ in range(6):  # Each asks from a new port, and must reach the right one of the two responders.
                assert search(interfaces=["192.0.2.2"], allow_http=True) == ([("Public", "mdns")], "")


def test_a_card_that_changes_its_address_after_consent_is_refused():
    async def connect(provider, elsewhere):
        network = Network(Directory())
        trial = Trial(setup=None, network=network, faults=Faults(), request="private")
        try:
            [found] = await Search(trial, Reach(browse_seconds=0.01, urls=[provider.url]), {}, open_ended=True).run()
            provider.pages[CARD_PATH] = elsewhere.pages[CARD_PATH]
            await network.open(found.address)
        finally:
            await network.close()

    with stranger(advertised=False) as provider, stranger(advertised=False) as elsewhere:
        with pytest.raises(Failure, match="did not name when it was found"):
            asyncio.run(connect(provider, elsewhere))
        assert not elsewhere.requests
