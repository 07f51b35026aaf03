// The side panel: each agent's card, and the steps of the last search.

import { $, button, h, showNetwork } from "./dom.js";
import { send } from "./socket.js";

const STAGES = {
  browse: "Browsing mDNS",
  mdns: "Answered by mDNS",
  http: "Asking a configured address",
  "http fallback": "No mDNS answer: falling back to HTTP",
  listing: "Read its LAD listing",
  card: "Read the agent card",
  problem: "Left out",
};
const MECHANISMS = { mdns: "mDNS", http: "configured address", "http fallback": "HTTP fallback" };
const ENCRYPTION = { tls: ["good", "TLS"], loopback: ["calm", "None; stays on this machine"], none: ["bad", "None"] };
const IDENTITY = { started: ["calm", "Started by this chat"], unverified: ["warn", "Not verified"] };
const BADGES = { connecting: ["busy", "Connecting…"], connected: ["good", "Connected"], ignored: ["calm", "Ignored"] };

const agents = new Map();
export const known = () => [...agents.values()];
const inState = (state) => known().filter((agent) => agent.state === state);

function fact(term, [tone, text]) {
  return h("div", {}, h("dt", {}, term), h(`dd.${tone}`, {}, text));
}

function card(agent) {
  const action = (style, label, type) => button(style, () => send(type, { agent: agent.agent }), label);
  const isSilent = agent.is_silent && ["found", "connected"].includes(agent.state);
  const [tone, badge] = isSilent ? ["bad", "Not answering"] : (BADGES[agent.state] ?? []);
  const actions = {
    found: [action("primary", "Connect", "connect"), action("quiet", "Ignore", "ignore")],
    connecting: [action("quiet", "Cancel", "disconnect")],
    connected: [action("quiet", "Disconnect", "disconnect")],
    ignored: [action("plain", "Show again", "disconnect")],
  }[agent.state];
  const skills = agent.skills.map((skill) => h("li", { title: skill.description }, skill.name));
  const details = [
    h("p", {}, agent.description),
    h("ul.skills", { ariaLabel: "Skills" }, ...skills),
    h("dl", {}, fact("Encryption", ENCRYPTION[agent.encryption]), fact("Identity", IDENTITY[agent.identity])),
    agent.problem && h("p.bad", { role: "alert" }, agent.problem),
  ];
  return h(
    `article.agent.${agent.state}`,
    {},
    h("div.title", {}, h("h3", {}, agent.title), badge && h(`span.badge.${tone}`, {}, badge)),
    h("p.where", {}, `${agent.addresses.join(", ")} · ${MECHANISMS[agent.mechanism]}`),
    ...(agent.state === "ignored" ? [] : details),
    h("div.actions", {}, ...actions),
  );
}

function count() {
  const connected = inState("connected").filter((agent) => !agent.is_silent).length;
  $("#toggle span").textContent = connected ? `${connected} connected` : `${agents.size} found`;
  $("#toggle").classList.toggle("on", connected > 0);
  $("#none").hidden = agents.size > 0 || $("#search").disabled;
}

function show(agent) {
  const old = agents.get(agent.agent)?.card;
  const hadFocus = old?.contains(document.activeElement);
  agent.card = card(agent);
  agents.set(agent.agent, agent);
  if (old) old.replaceWith(agent.card);
  else $("#agents").append(agent.card);
  if (hadFocus) agent.card.querySelector("button").focus();
  count();
}

function step({ stage, detail, ms }) {
  const tone = { problem: "bad", "http fallback": "warn" }[stage] ?? "done";
  const time = ms !== undefined && h("time", {}, `${Math.round(ms)} ms`);
  const where = h("code", {}, detail.replace(/^http:\/\//, ""));
  $("#steps").append(h(`li.${tone}`, {}, h("b", {}, STAGES[stage]), time, where));
}

function setSearching(isSearching) {
  $("#search").disabled = isSearching;
  $("#status").hidden = !isSearching;
  count();
}

export function clear() {
  agents.clear();
  $("#agents").replaceChildren();
}

export const handlers = {
  found: show,
  changed: show,
  consent(agent) {
    const wasConnecting = agents.get(agent.agent).state === "connecting";
    show(agent);
    if (wasConnecting && agent.state === "connected" && !inState("found").length) showNetwork(false);
  },
  gone({ agent }) {
    agents.get(agent).card.remove();
    agents.delete(agent);
    count();
  },
  searching() {
    setSearching(true);
    $("#steps").replaceChildren();
    step({ stage: "browse", detail: "_a2a._tcp.local." });
  },
  step,
  searched: () => setSearching(false),
};
