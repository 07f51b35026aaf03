# A session that ended during a tool call can't go on.
name: strands-859
scenario: order
model: scripted
architecture:
  command: [../run, "${architecture.env.VERSION}", strands_session.py, "{{ workdir }}"]
  restart: ${architecture.command}
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [strands-1.7.1, strands-1.15.0]
  faults:
    killed: {rules: [{kind: kill_agent, target: shop.POST /orders}]}
