# When a reply's stream breaks off, the client never learns what became of its write.
name: mcp-3441
scenario: order
model: scripted
limits.seconds: 100
servers:
  shop:
    url: "http://127.0.0.1:{{ port }}/mcp"
    command: python
    args: [../servers/mcp_stand_in.py, "{{ port }}"]
    writes: [place_order]
    fresh: trial
scenario.plan: [{call: shop.place_order, with: {item: bolts}}]
scenario.state: {call: shop.list_orders}
scenario.checks: [{name: the server has it once, assert: state.after.result | length == 1}]
architecture:
  command: [../run, "${architecture.env.VERSION}", mcp_client.py]
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [mcp-1.29.1, mcp-2.0.0]
  faults:
    cut: {rules: [{kind: truncated, target: shop.place_order}]}
