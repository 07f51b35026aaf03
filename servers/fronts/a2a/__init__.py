"""Serving one of our services as an A2A agent."""
