# With retries, a streamed run that succeeded is run again.
name: agno-5783
scenario: order
model: scripted
architecture:
  command: [../run, "${architecture.env.VERSION}", agno_retries.py]
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [agno-2.3.17, agno-3.1.10]
  faults:
    none: none
