# An agent of your own is killed once, after a server has accepted a call, and `architecture.restart` is run.
rules:
  - {kind: kill_agent, rate: 0.5}
