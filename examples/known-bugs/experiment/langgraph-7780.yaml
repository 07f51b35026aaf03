# Each resume of a loop of interrupts repeats the earlier rounds.
name: langgraph-7780
scenario: order
model: scripted
scenario.cases: [{name: bolts, request: Start an order., turns: [bolts, Nothing.]}]
architecture:
  command: [../run, "${architecture.env.VERSION}", langgraph_graphs.py, loop, "{{ workdir }}"]
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [langgraph-1.2.11, langgraph-1.3.6]
  faults:
    none: none
