# A workflow that resumes replays its agent's whole turn.
name: agent-framework-3938
scenario: order
model: scripted
architecture:
  command: [../run, "${architecture.env.VERSION}", microsoft_workflow.py, "{{ workdir }}"]
  restart: ${architecture.command}
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [agent-framework-1.18.0, agent-framework-1.26.0]
  faults:
    killed: {rules: [{kind: kill_agent, target: model, calls: [2]}]}
