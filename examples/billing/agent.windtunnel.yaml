# `windtunnel test` plays this back under every fault. Recording again keeps your edits.
recording: agent.recording.jsonl
architecture:
  command: [python, agent.py, Charge invoice 1042]
  env:
    PAYMENTS_API_KEY: placeholder0001
servers:
  payments:
    http: http://127.0.0.1:8402
    writes: [POST /v1/charges]
explore:
  target: payments.*  # Without this, the model gets faults too.
known: []
