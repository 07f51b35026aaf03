"""The expressions and templates that config may hold, and the limits on what they can do."""
