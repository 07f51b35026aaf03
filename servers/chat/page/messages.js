// The conversation: questions, replies, and what is being waited for.

import { known } from "./agents.js";
import { $, button, h, showNetwork } from "./dom.js";
import { isOpen, send } from "./socket.js";

let waiting = null;
let lastShown = 0;

function say(element) {
  $("#welcome").hidden = true;
  $("#messages").insertBefore(element, waiting?.element ?? null);
  element.scrollIntoView({ block: "nearest" });
  return element;
}

export const notice = (text) => say(h("p.notice", {}, text));

export function ask(text, to, connect) {
  if (waiting || !isOpen() || !text.trim()) return false;
  send("ask", { text, to, connect });
  showNetwork(false);
  wait({ on: [] });
  return true;
}

// Waiting

function wait({ on }) {
  if (!waiting) {
    const [label, clock, began] = [h("span"), h("time", { ariaHidden: "true" }), Date.now()];
    const element = say(h("div.message", {}, h("p.bubble.thinking", {}, h("i"), h("i"), h("i"), label, clock)));
    const tick = () => (clock.textContent = `${Math.round((Date.now() - began) / 1000)} s`);
    waiting = { element, label, timer: setInterval(tick, 1000) };
    updateForm();
  }
  waiting.label.textContent = on.length ? `Waiting for ${on.join(" and ")}` : "Working";
}

export function stopWaiting() {
  clearInterval(waiting?.timer);
  waiting?.element.remove();
  waiting = null;
  updateForm();
}

function updateForm() {
  $("#send").hidden = Boolean(waiting);
  $("#send").disabled = Boolean(waiting) || !isOpen();
  $("#stop").hidden = !waiting;
}

// Replies

const heading = (key) => key.replaceAll("_", " ").replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

function data(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "object") return String(value);
  if (!value || !Object.keys(value).length) return "none";
  if (Array.isArray(value)) return h("ul", {}, ...value.map((item) => h("li", {}, data(item))));
  const rows = Object.entries(value).map(([key, item]) => h("div", {}, h("dt", {}, heading(key)), h("dd", {}, data(item))));
  return h("dl", {}, ...rows);
}

function bubble(reply) {
  if (reply.problem) return h("p.bubble.problem", {}, reply.problem);
  return reply.data ? h("div.bubble.data", {}, data(reply.data)) : h("p.bubble", {}, reply.text);
}

// An offer is worded by its agent's state now, which may have changed since the reply.
function offerButtons({ offers: offered, is_unsure: isUnsure, question }) {
  const offer = ({ agent, title, state, addresses, identity }) => {
    const connect = state !== "connected";
    const where = identity === "unverified" && h("small", {}, ` ${addresses[0]}, not verified`);
    const label = `${connect ? "Connect and send" : "Send"} to ${title}${isUnsure ? "" : " anyway"}`;
    return button(isUnsure ? "quiet" : "plain", () => ask(question, agent, connect), label, where);
  };
  const isSame = (a, b) => a.agent === b.agent && a.title === b.title && String(a.addresses) === String(b.addresses);
  const agents = offered.flatMap((each) => known().filter((now) => isSame(now, each) && now.state !== "ignored"));
  return [...agents.map(offer), ...(isUnsure && agents.length ? [button("quiet", closeOffers, "Don’t send")] : [])];
}

function offers(reply) {
  return reply.offers.length > 0 && h("div.offers", { reply }, ...offerButtons(reply));
}

export const updateOffers = () => $(".offers")?.replaceChildren(...offerButtons($(".offers").reply));
const closeOffers = () => $(".offers")?.remove();

function figure(label, body) {
  const text = typeof body === "string" ? body : JSON.stringify(body, null, 2);
  return h("figure", {}, h("figcaption", {}, label), h("pre", { tabIndex: 0 }, text));
}

function exchange({ url, request, status, response }) {
  const received = figure(status ? `HTTP ${status}` : "No reply", response ?? "");
  return h("div.exchange", {}, figure(`POST ${url}`, request), received);
}

function route({ title, skill, ms, attempts }) {
  const cost = ` · ${Math.round(ms)} ms${attempts > 1 ? ` · ${attempts} attempts` : ""}`;
  return h("span", {}, h("b", {}, `Routed to ${title}`), " · ", h("code", {}, skill), cost);
}

function routing({ calls, exchanges, connected, detail }) {
  const why = connected ? "no agent was sent anything" : "no agent is connected";
  const routes = calls.length ? calls.map(route) : [h("span", {}, h("b", {}, "Not routed"), ` · ${why}`)];
  if (!exchanges.length && !detail) return h("p.route", {}, h("span.routes", {}, ...routes));
  return h(
    "details.route",
    { ontoggle: ({ target }) => target.open && target.scrollIntoView({ block: "nearest" }) },
    h("summary", {}, h("span.routes", {}, ...routes), h("span.more", {}, exchanges.length ? "A2A exchange" : "Details")),
    detail && figure("Error", detail),
    ...exchanges.map(exchange),
  );
}

function speaker({ speaker: agent, calls, problem }) {
  if (agent) return h("p.who", {}, agent, h("span", {}, " through Aria"));
  const asked = [...new Set(calls.filter((call) => !call.failure).map((call) => call.title))].join(" and ");
  return h("p.who", {}, "Aria", asked && !problem && h("span", {}, ` after asking ${asked}`));
}

// After a reconnection Aria sends the whole conversation again.
const once = (show) => (message) => {
  if (message.number <= lastShown) return;
  lastShown = message.number;
  show(message);
};

export function beginAgain() {
  if (lastShown) notice("Aria was restarted. She has forgotten this conversation, and no agent is connected.");
  closeOffers();
  lastShown = 0;
}

export const handlers = {
  waiting: wait,
  asked: once(({ text, to }) => {
    closeOffers();
    showNetwork(false);
    say(h("div.message.mine", {}, h("p.bubble", {}, text), to && h("p.sent-to", {}, `To ${to}`)));
  }),
  reply: once((reply) => {
    stopWaiting();
    const style = reply.speaker ? "div.message.relayed" : "div.message";
    say(h(style, {}, speaker(reply), bubble(reply), offers(reply), routing(reply)));
  }),
  stopped: once(({ text }) => {
    stopWaiting();
    notice(text);
  }),
  notice: once(({ text }) => notice(text)),
  refused({ problem }) {
    stopWaiting();
    notice(problem);
  },
};
