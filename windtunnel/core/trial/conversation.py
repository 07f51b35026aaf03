"""What lasts from one of the user's messages to the next: in a trial, in a served agent's context, and in the chat."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from windtunnel.core.base import Json
from windtunnel.core.planner import Message
from windtunnel.core.text import as_text


@dataclass
class Conversation:
    transcript: list[Message] = field(default_factory=list)
    """The exchanges so far, without the message that is being answered."""
    memory: dict[str, Any] = field(default_factory=dict)
    """What the planner and the architecture keep, each under a key of its own."""
    asks: bool = False
    """The latest answer is a question, which the agent needs answered in order to go on."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def ending_with(self, message: str) -> list[Message]:
        return [*self.transcript, Message(role="user", content=message)]

    async def exchange(self, message: str, solve: Callable[[], Awaitable[Json]]) -> Json:
        """Answer one message at a time. An exchange that fails is left out of the transcript."""
        async with self.lock:
            self.asks = False
            answer = await solve()
            self.transcript = [*self.ending_with(message), Message(role="assistant", content=as_text(answer))]
        return answer
