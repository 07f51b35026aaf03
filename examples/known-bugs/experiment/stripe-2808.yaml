# With retries off, a closed connection is still retried, and with no idempotency key.
name: stripe-2808
scenario: order
model: scripted
architecture:
  command: [../run, "${architecture.env.VERSION}", stripe_charge.cjs]
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [stripe-22.5.0, stripe-22.6.0]
  faults:
    lost: {rules: [{kind: lost_reply, target: shop.POST *, attempts: [1]}]}
