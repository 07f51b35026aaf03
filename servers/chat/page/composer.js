// The form: what the guest is writing, and who will get it. A message goes only to a recipient that was on show.

import { known } from "./agents.js";
import { $, h } from "./dom.js";
import { ask } from "./messages.js";
import { send } from "./socket.js";

const TIME_TO_NOTICE_MS = 400;
const ARIA = "";
const [question, to] = [$("#question"), $("#to")];

let recipients; // "guest", "plan" or "model": who decides
let chosen = null; // by the guest, for this message. It outlasts a broken connection.
let suggestedFor = "";
let isSuggesting = false;
let changedAt = 0;
let pressedAt = null; // Send is waiting for the suggestion.

const draft = () => question.value.trim();
const isChosen = () => chosen !== null;
const wantsSuggestion = () => recipients === "guest" && !isChosen() && draft() !== suggestedFor;

function show(agent) {
  if (to.value !== agent) changedAt = performance.now();
  to.value = agent;
  if (to.selectedIndex < 0) to.value = ARIA;
  const hint = to.value ? (isChosen() ? "" : "Suggested. You can change it.") : "No agent will get it.";
  $("#hint").textContent = recipients === "guest" ? hint : "";
  $("#recipient").className = to.value ? "leaves" : "";
}

function suggest() {
  if (isSuggesting || !wantsSuggestion()) return;
  isSuggesting = true;
  send("suggest", { text: draft() });
}

function finishSending() {
  if (pressedAt === null || wantsSuggestion()) return;
  const wasSeen = isChosen() || !to.value || pressedAt - changedAt >= TIME_TO_NOTICE_MS;
  pressedAt = null;
  if (!wasSeen) {
    $("#hint").textContent = "Not sent yet. Check who will get it, and send again.";
    $("#recipient").classList.add("held");
  } else if (ask(draft(), to.value)) write("");
}

export function write(text) {
  question.value = text;
  edited();
}

function edited() {
  pressedAt = null;
  if (!draft()) {
    [chosen, suggestedFor] = [null, ""];
    show(ARIA);
  }
  suggest();
}

export function listRecipients() {
  const connected = known().filter((agent) => agent.state === "connected");
  const titles = connected.map((agent) => agent.title);
  const isUnique = (title) => title !== "Only Aria" && titles.indexOf(title) === titles.lastIndexOf(title);
  const label = ({ title, addresses }) => (isUnique(title) ? title : `${title} (${addresses[0]})`);
  const options =
    recipients === "guest"
      ? [[ARIA, "Only Aria"], ...connected.map((agent) => [agent.agent, label(agent)])]
      : [[ARIA, titles.length ? `Aria, whose ${recipients} may pass it to ${titles.join(" or ")}` : "Only Aria"]];
  const before = chosen ?? to.value;
  to.replaceChildren(...options.map(([value, text]) => h("option", { value }, text)));
  to.value = before;
  show(before);
  if (draft()) suggestedFor = null;
  suggest();
}

export function begin(whoDecides) {
  [recipients, isSuggesting, pressedAt] = [whoDecides, false, null];
  to.disabled = recipients !== "guest";
  listRecipients();
}

export const handlers = {
  suggested({ text, agent }) {
    isSuggesting = false;
    if (text === draft() && !isChosen()) {
      suggestedFor = text;
      show(agent ?? ARIA);
    }
    suggest();
    finishSending();
  },
};

question.oninput = edited;
to.onchange = () => {
  [chosen, pressedAt] = [to.value, null];
  show(to.value);
};
$("form").onsubmit = (event) => {
  event.preventDefault();
  pressedAt = performance.now();
  finishSending();
};
