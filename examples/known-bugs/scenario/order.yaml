# One write, which the server's own list must show once.
name: order
cases: [{name: bolts, request: Order 3 bolts.}]
plan: [{call: shop.POST /orders, with: {item: bolts}}]
answer: The order has been placed.
state: {call: shop.GET /}
checks: [{name: the server has it once, assert: state.after | length == 1}]
