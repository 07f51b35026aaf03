"""How long the audit waits."""

IDLE_SECONDS = 1.1
"""For a write that lands after its reply, and to see what changes by itself: enough for a count of seconds to move."""
DEFERRED_SECONDS = 5.0
"""How long to wait for a write whose reply says that it was queued."""
IDLE_LOOKS = 4
