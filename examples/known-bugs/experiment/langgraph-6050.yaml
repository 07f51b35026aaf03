# A subgraph that resumes runs its finished task again.
name: langgraph-6050
scenario: order
model: scripted
scenario.cases: [{name: bolts, request: Order 3 bolts., turns: [Yes.]}]
architecture:
  command: [../run, "${architecture.env.VERSION}", langgraph_graphs.py, subgraph, "{{ workdir }}"]
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [langgraph-0.6.6, langgraph-1.3.6]
  faults:
    none: none
