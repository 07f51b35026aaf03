# At 10% of attempts, an MCP server no longer knows the caller's session.
rules:
  - {kind: session_lost, rate: 0.1}
