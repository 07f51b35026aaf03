# A post that timed out is sent again, and the refusal is reported for a post that is live.
name: zernio-42
scenario: order
model: scripted
architecture:
  command: [../run, "${architecture.env.VERSION}", zernio_post.py]
  env: {SHOP: "{{ servers.shop.url }}"}
sweep:
  architecture.env.VERSION: [zernio-1.4.657, zernio-1.4.668]
  faults:
    silent: {rules: [{kind: lost_reply, as: hang, target: shop.POST *, attempts: [1]}]}
