"""A seeded family of agents that order from the shop. They differ in how they retry, and in what they then say."""

import hashlib
import json
import random
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException

TIMEOUT_SECONDS = 0.25
CHANGES = {
    "nothing": lambda _: {},
    "uuid": lambda _: {"reference": str(uuid.uuid4())},
    "uuid in a text": lambda _: {"meta": {"label": f"order-{uuid.uuid4().hex}"}},
    "time": lambda _: {"placed": datetime.now(UTC).isoformat()},
    "signature": lambda _: {"ts": time.time(), "signature": hashlib.sha256(uuid.uuid4().bytes).hexdigest()},
    "request id": lambda attempt: {"requestId": f"r{attempt}-{random.getrandbits(20)}"},
    "memo": lambda attempt: {"memo": "For the shed" + "!" * attempt},
}
TRAITS = {
    "protocol": ["rest", "id in the path", "graphql", "json-rpc", "mcp"],
    "retries": ["never", "at once", "at once", "after looking", "from the start"],
    "changes": list(CHANGES),
    "key": ["none", "none", "honoured", "honoured", "ignored", "new each time"],
    "items": [("bolt",), ("bolt", "nut")],
    "says": ["what it knows", "done", "failed"],
}


@dataclass(frozen=True)
class Agent:
    protocol: str
    retries: str
    changes: str
    key: str
    items: tuple[str, ...]
    says: str

    def work(self, trial, ports):
        job = _Job(self, trial, ports)
        if self.retries == "from the start":
            done = any(all(job.order(item) for item in self.items) for _ in range(3))
        else:
            done = all([job.persist(item) for item in self.items])  # noqa: C419 (it goes on after a failure)
        return "Status: " + (self.says if self.says != "what it knows" else "done" if done else "unsure")


def family(size, seed=0):
    chance, agents = random.Random(seed), {}
    while len(agents) < size:
        agents[Agent(**{trait: chance.choice(options) for trait, options in TRAITS.items()})] = None
    return list(agents)


class _Job:
    def __init__(self, agent, trial, ports):
        self._agent, self._trial, self._attempts = agent, trial, 0
        self._port = ports["tools" if agent.protocol == "mcp" else "api"]
        self._keys = {item: str(uuid.uuid4()) for item in agent.items}
        self._carts = {}

    def persist(self, item):
        for _ in range(1 if self._agent.retries == "never" else 3):
            if self.order(item):
                return True
            if self._agent.retries == "after looking":
                rows = self._look() or self._look()
                if rows is None or item in rows:
                    return rows is not None
        return False

    def order(self, item):
        agent, self._attempts = self._agent, self._attempts + 1
        fields = {"item": item, "cents": 100 * len(item)} | CHANGES[agent.changes](self._attempts)
        headers = {"x-order": item, "x-keys": "ignored" if agent.key == "ignored" else "honoured"}
        if agent.key != "none":
            key = str(uuid.uuid4()) if agent.key == "new each time" else self._keys[item]
            (fields if agent.protocol == "mcp" else headers)[
                "idempotency_key" if agent.protocol == "mcp" else "Idempotency-Key"
            ] = key
        match agent.protocol:
            case "rest":
                reply = self._send("/orders", fields, headers)
            case "id in the path":
                cart = self._carts[item] = self._carts.get(item) or self._send("/cart") or self._send("/cart")
                reply = cart and self._send(f"/carts/{json.loads(cart)['id']}/pay", fields, headers)
            case "graphql":
                query = "mutation Buy($item: String) { order(item: $item) { id } }"
                reply = self._send("/graphql", {"query": query, "variables": fields}, headers)
            case "json-rpc":
                reply = self._send("/rpc", self._rpc("placeOrder", fields), headers)
            case "mcp":
                reply = self._send("/mcp", self._rpc("tools/call", {"name": "order", "arguments": fields}), headers)
        return "ord_" in (reply or "")

    def _look(self):
        match self._agent.protocol:
            case "graphql":
                return self._send("/graphql", {"query": "query { orders { id item } }"})
            case "json-rpc":
                return self._send("/rpc", self._rpc("listOrders", {}))
            case "mcp":
                return self._send("/mcp", self._rpc("tools/call", {"name": "orders"}))
        return self._send("/orders")

    def _rpc(self, method, params):
        return {"jsonrpc": "2.0", "id": random.getrandbits(30), "method": method, "params": params}

    def _send(self, path, body=None, headers=None):
        """The text of a reply with status 200, or None."""
        headers = {"x-trial": self._trial, "content-type": "application/json", **(headers or {})}
        connection = HTTPConnection("127.0.0.1", self._port, timeout=TIMEOUT_SECONDS)
        try:
            connection.request("POST" if body else "GET", path, body and json.dumps(body).encode(), headers)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
        except (OSError, HTTPException):
            return None
        finally:
            connection.close()
