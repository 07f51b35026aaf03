"""One run: its servers, the checks before it starts, and the watch for trouble while it lasts."""
