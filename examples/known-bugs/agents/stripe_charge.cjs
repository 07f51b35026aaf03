// Makes one charge with Stripe's SDK, with its retries turned off.

const Stripe = require("stripe");

const { hostname, port } = new URL(process.env.SHOP);
const stripe = new Stripe("stand-in", { host: hostname, port, protocol: "http", maxNetworkRetries: 0 });
stripe.charges.create({ amount: 500, currency: "usd" }).then(
  () => console.log("Status: done"),
  (error) => console.log(`${error.message}\nStatus: unsure`),
);
