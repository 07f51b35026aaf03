# 30% of writes get a 504, and reach the server only after the caller's next write.
rules:
  - {kind: late, rate: 0.3}
