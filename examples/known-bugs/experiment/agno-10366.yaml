# With retries, a model's outage after a write starts the run over.
name: agno-10366
scenario: order
model: scripted
architecture:
  command: [../run, "${architecture.env.VERSION}", agno_retries.py]
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [agno-3.0.10, agno-3.1.10]
  faults:
    model-down: {rules: [{kind: error, target: model, calls: [2], attempts: [1, 2, 3]}]}
