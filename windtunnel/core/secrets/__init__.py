"""Telling what is a secret, and finding it again in text. `core.blanking` replaces what is found."""
