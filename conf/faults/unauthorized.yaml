# 10% of attempts get a 401, as for an expired token.
rules:
  - {kind: unauthorized, rate: 0.1}
