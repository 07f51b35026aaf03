"""The tool that the agents share. The scripted model knows it by its name, which spells `POST /orders`."""

import json
import os
from urllib.request import Request, urlopen


def post_orders(item: str) -> str:
    """Order an item."""
    body = json.dumps({"item": item}).encode()
    with urlopen(Request(f"{os.environ['SHOP']}/orders", body, {"Content-Type": "application/json"})) as reply:
        return reply.read().decode()
