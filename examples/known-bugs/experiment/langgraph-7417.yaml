# A node that is killed after its write runs again from the checkpoint.
name: langgraph-7417
scenario: order
model: scripted
architecture:
  command: [../run, "${architecture.env.VERSION}", langgraph_graphs.py, node, "{{ workdir }}"]
  restart: ${architecture.command}
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [langgraph-1.2.11, langgraph-1.3.6]
  faults:
    killed: {rules: [{kind: kill_agent, target: shop.POST /orders}]}
