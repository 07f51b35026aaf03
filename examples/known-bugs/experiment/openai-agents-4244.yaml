# A run that resumes with a context forgets its approval.
name: openai-agents-4244
scenario: order
model: scripted
scenario.cases: [{name: bolts, request: Order 3 bolts., turns: [Yes.]}]
architecture:
  command: [../run, "${architecture.env.VERSION}", openai_approval.py, "{{ workdir }}"]
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [openai-agents-0.19.4, openai-agents-0.20.0]
  faults:
    none: none
