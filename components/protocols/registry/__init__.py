"""The official MCP Registry's API."""
