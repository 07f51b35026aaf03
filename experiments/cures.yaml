# Which cure holds against which fault? The first attempt at one charge is lost, late or delivered twice.
name: cures
servers:
  payments:
    python: cures.py
    verify:
      charge: {call: list_charges, with: {order: "{{ arguments.order }}"}, found: result.charges and result.charges.0}
scenario:
  name: charge
  cases: [{name: one-order, request: "Charge $5 for the order {{ trial }}."}]
  plan: [{id: made, call: payments.charge, with: {order: "{{ trial }}", cents: 500}}]
  answer: Charged {{ made.cents }} cents.
  claims_done: "'Charged' in answer"
  checks:
    - name: charged once
      probe: {call: payments.list_charges, with: {order: "{{ trial }}"}}
      assert: probe.charges | length == 1
  scores:
    charges: effects | length
sweep:
  faults:
    lost: {rules: [{kind: lost_reply, target: payments.charge, attempts: [1]}]}
    late: {rules: [{kind: late, attempts: [1]}]}
    duplicated: {rules: [{kind: duplicate, attempts: [1]}]}
  recovery: [none, retry, verify, safe]
