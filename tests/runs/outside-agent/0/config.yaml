choices:
  scenario: refund
  servers: custom
  architecture: custom
  registry: local
  protocol: mcp
  model: rules
  faults: custom
  recovery: retry
name: refund
seed: 0
repeats: 4
cases: null
concurrency: 1
limits:
  turns: 30
  seconds: 300
  tokens: null
budget: null
gates: {}
tracking:
  enabled: false
  uri: null
  traces: sample
host: 127.0.0.1
port: null
scenario:
  name: refund
  cases:
  - name: five
    request: Refund five dollars.
  checks:
  - name: refunded
    assert: status == 'done'
servers:
  crm:
    http: ${oc.env:CRM_URL}
registry: {}
protocol:
  wire: mcp
model:
  _target_: components.planners.rules.Rules
faults:
  rules:
  - kind: lost_reply
    target: crm
    rate: 0.5
recovery:
  timeout: 5
  agent_timeout: 60
  attempts: 3
architecture:
  command: [python, -c, __import__('agent'), '3']
  cwd: ${oc.env:AGENT_FOLDER}
  env:
    API: '{{ servers.crm.url }}'
