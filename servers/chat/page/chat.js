// Joins the page's parts to the connection.

import * as agents from "./agents.js";
import * as composer from "./composer.js";
import { $, button, showNetwork } from "./dom.js";
import * as messages from "./messages.js";
import { listen, send, startOver } from "./socket.js";

function setOnline(isOnline) {
  $("#offline").hidden = isOnline;
  $("#network").inert = $("#examples").inert = !isOnline;
  messages.stopWaiting();
}

// Whoever the page offers to send to must be as the side panel shows them.
const andFollow = ([type, handle]) => [
  type,
  (message) => {
    handle(message);
    if (!message.agent) return;
    composer.listRecipients();
    messages.updateOffers();
  },
];

function offerExample(text, recipients) {
  if (recipients !== "guest") return messages.ask(text);
  composer.write(text);
  $("#question").focus();
}

listen({
  ...Object.fromEntries(Object.entries(agents.handlers).map(andFollow)),
  ...composer.handlers,
  ...messages.handlers,
  hello({ model, recipients, examples, isNew }) {
    setOnline(true);
    agents.clear();
    composer.begin(recipients);
    if (isNew) messages.beginAgain();
    $("#planner").textContent = model ? `Model: ${model}` : "Rules, not a language model";
    const shown = [...new Set([...examples.slice(0, 3), examples.at(-1)])];
    $("#examples").replaceChildren(...shown.map((text) => button("example", () => offerExample(text, recipients), text)));
  },
  closed() {
    setOnline(false);
    showNetwork(false);
    $("#planner").textContent = "Offline";
  },
});

$("#search").onclick = () => send("search");
$("#again").onclick = startOver;
$("#stop").onclick = (event) => event.detail > 1 || send("stop");
$("#toggle").onclick = () => showNetwork($("#toggle").ariaExpanded !== "true");
