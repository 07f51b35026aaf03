"""What makes two writes the same, and what a server's reply says of one. docs/writes.md states the rules."""
