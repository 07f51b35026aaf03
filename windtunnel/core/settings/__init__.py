"""The parts of a config that the engine reads: servers, prompts, recovery, and the marks for keys that need consent."""
