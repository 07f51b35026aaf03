# An agent with a context provider drops an approval. Later versions honour none without a session, by design.
name: agent-framework-8410
scenario: order
model: scripted
architecture:
  command: [../run, "${architecture.env.VERSION}", microsoft_approval.py]
  env: {SHOP: "{{ servers.shop.url }}", VERSION: agent-framework-1.18.0}
sweep:
  architecture.env.PROVIDER: [with-provider, without-provider]
  faults:
    none: none
