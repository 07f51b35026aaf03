"""Running trials: each one's conversation, evidence and effects, and the order in which they run."""
