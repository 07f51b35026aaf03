"""Which redirects an A2A link follows."""

import httpx2

from windtunnel.core.errors import Failure


async def check_redirect(response: httpx2.Response, *, may_leave: bool) -> None:
    """A hook for a client that follows redirects. Unless it `may_leave`, it stays at the origin it was sent to."""
    if not response.has_redirect_location:
        return
    here = response.request.url
    there = here.join(response.headers["location"])
    is_upgrade = (there.host, there.scheme, there.port, here.port) == (here.host, "https", None, None)
    stays = is_upgrade or (there.scheme, there.host, there.port) == (here.scheme, here.host, here.port)
    if response.request.method != "GET" and response.status_code not in (307, 308):
        why = "which would turn the call into a GET"
    elif here.scheme == "https" and there.scheme != "https":
        why = "which is not encrypted"
    elif not (stays or may_leave):
        why = "and neither its credentials nor the consent that it was given go to another server"
    else:
        return
    place = there.copy_with(query=None, userinfo=b"")
    raise Failure("invalid", f"HTTP {response.status_code} redirects to {place}, {why}. If it is right, use that URL")
