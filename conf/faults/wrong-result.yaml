# 10% of results are an empty success.
rules:
  - {kind: wrong_result, rate: 0.1}
