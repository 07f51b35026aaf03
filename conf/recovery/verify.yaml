# Before repeating a write, read back whether it went through. The server's `verify` names the read.
timeout: 5
agent_timeout: 60
attempts: 3
writes: verify
