"""Plain HTTP APIs."""
