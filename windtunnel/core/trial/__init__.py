"""A trial in progress: its state, the agent loop, and each call with its attempts."""
