# 30% of writes reach the server twice.
rules:
  - {kind: duplicate, rate: 0.3}
