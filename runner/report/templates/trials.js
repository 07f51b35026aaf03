// The table of trials and their timelines. Data enters the page through `make` alone, as text nodes.

const PAGE = 20;
const byId = (id) => document.getElementById(id);
const runs = JSON.parse(byId("runs").textContent);
const trials = [...document.querySelectorAll(".batch")].flatMap((batch) =>
  JSON.parse(batch.textContent).map(([run, id, outcome, ms, faults, operations, note], place) => {
    const harms = Object.keys(operations);
    const label = runs.length > 1 ? runs[run].label : "";
    const words = [id, label, outcome, ...faults, ...Object.entries(operations).flat(2), note].join(" ").toLowerCase();
    return { run, id, outcome, ms, faults, harms, note, words, batch, place };
  }),
);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.flat().filter(Boolean));
  return element;
}

const count = (number) => number.toLocaleString("en");
const duration = (ms) => (ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`);
const badges = (trial) => [
  make("span", `badge ${trial.outcome}`, trial.outcome),
  ...trial.harms.map((harm) => make("span", "badge harm", harm)),
];

// The table

const gravity = (trial) => 2 * (trial.outcome !== "passed") + (trial.harms.length > 0);
const ORDERS = { failures: (a, b) => gravity(b) - gravity(a), slowest: (a, b) => b.ms - a.ms, stored: () => 0 };
let matches = [];
let start = 0;

function filter() {
  const [search, run, outcome, order] = ["search", "run", "outcome", "order"].map((id) => byId(id).value);
  const words = search.toLowerCase().replaceAll('"', "").split(/\s+/);
  matches = trials
    .filter((trial) => !run || trial.run === Number(run))
    .filter((trial) => !outcome || trial.outcome === outcome || trial.harms.includes(outcome))
    .filter((trial) => words.every((word) => trial.words.includes(word)))
    .sort(ORDERS[order]);
  turnTo(0);
}

function turnTo(first) {
  start = first;
  const end = Math.min(start + PAGE, matches.length);
  byId("rows").replaceChildren(...matches.slice(start, end).map(tableRow));
  byId("count").textContent = end ? `${count(start + 1)} to ${count(end)} of ${count(matches.length)}` : "No trial matches";
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === matches.length;
}

function tableRow(trial) {
  const faults = [...new Set(trial.faults)].map((kind) => {
    const times = trial.faults.filter((each) => each === kind).length;
    return times > 1 ? `${kind}\u00a0×${times}` : kind;
  });
  const row = make(
    "tr",
    "",
    make("th", "", make("button", "link", trial.id)),
    runs.length > 1 && make("td", "run quiet", runs[trial.run].label),
    make("td", "outcome", badges(trial)),
    make("td", "n", duration(trial.ms)),
    make("td", "", faults.join(", ")),
    make("td", "gist quiet", trial.note),
  );
  row.onclick = () => open(trial);
  return row;
}

// One trial

async function timelineOf(trial) {
  const bytes = Uint8Array.from(atob(trial.batch.dataset.timelines), (character) => character.charCodeAt(0));
  const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(unzipped).json())[trial.place];
}

function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value);
  return make("dl", "", known.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));
}

function stepRow(step, total) {
  const tone = step.tone ?? step.type;
  const span = (className, at, ms) => {
    const mark = make("i", className);
    mark.style.left = `${(100 * Math.max(0, at)) / total}%`;
    if (ms !== undefined) mark.style.width = `${(100 * ms) / total}%`;
    return mark;
  };
  const marks = step.attempts
    ? step.attempts.flatMap(([at, ms, pause, failure]) => [
        span(failure ? "bad" : "calls", at, ms),
        pause > 0 && span("backoff", at + ms, pause),
      ])
    : [span(step.ms === undefined ? `moment ${tone}` : tone, step.at, step.ms)];
  const name = make(
    "span",
    "name",
    step.type !== "call" && make("span", `badge ${tone}`, step.badge ?? step.type),
    step.name,
    step.role === "agent" && make("span", "quiet", " (agent)"),
    step.attempts?.length > 1 && make("span", "quiet", ` ${step.attempts.length} attempts`),
    step.failure && make("span", "bad", ` ${step.failure}`),
  );
  name.style.paddingLeft = `${step.depth * 1.1}rem`;
  const time = make("span", "n quiet", step.ms !== undefined && duration(step.ms));
  return make("details", "step", make("summary", "", name, make("span", "track", marks), time), facts(step.more));
}

const SPEAKERS = { user: "User", assistant: "Agent", remark: "Agent, while working" };

function conversation(lines) {
  const list = make("ol", "conversation");
  for (const [kind, text] of lines) {
    if (kind in SPEAKERS) {
      list.append(make("li", kind, make("small", "", SPEAKERS[kind]), text));
      continue;
    }
    if (!list.lastChild.matches(".made")) list.append(make("li", "made", make("span", "quiet", "Called ")));
    list.lastChild.append(make("span", `badge ${kind === "call" ? "quiet" : "bad"}`, text), " ");
  }
  return list;
}

function story(trial, timeline) {
  const total = timeline.steps.reduce((end, step) => Math.max(end, step.at + (step.ms ?? 0)), trial.ms) || 1;
  const checks = timeline.checks
    .toSorted((a, b) => a[1] - b[1])
    .map(([name, passed, reason], index) => {
      if (passed) return make("span", "good", `✓ ${name}`);
      const check = make("details", "", make("summary", "bad", `✕ ${name}`), make("span", "reason", reason));
      check.open = index === 0; // One cause often fails them all, and their reasons would bury the timeline.
      return check;
    });
  const key = { calls: "attempt", bad: "failed attempt", backoff: "pause before a retry" };
  return [
    timeline.why && make("p", `why ${trial.outcome}`, timeline.why),
    checks.length > 0 && make("h3", "", "Checks"),
    make("div", "checks", checks),
    make("h3", "", "Conversation"),
    conversation(timeline.conversation),
    make("h3", "", "Timeline ", make("span", "quiet", `· ${duration(trial.ms)} · choose a step for its details`)),
    make("ul", "legend", Object.entries(key).map(([className, words]) => make("li", className, words))),
    ...timeline.steps.map((step) => stepRow(step, total)),
  ];
}

async function open(trial) {
  const timeline = await timelineOf(trial);
  const argument = `${trial.id.startsWith("-") ? "-- " : ""}'${trial.id.replaceAll("'", "'\\''")}'`;
  const heading = make("h2", "", trial.id);
  heading.id = "trial-name";
  const close = make("button", "", "Close");
  close.onclick = () => byId("trial").close();
  const content = make(
    "div",
    "",
    make("header", "", heading, badges(trial), make("span", "quiet", runs[trial.run].label), close),
    make("p", "note", runs[trial.run].planner),
    timeline ? story(trial, timeline) : make("p", "note", "This page does not hold this trial's timeline."),
    make("h3", "", "Run it again"),
    make("pre", "", `${runs[trial.run].replay} ${argument}`),
  );
  byId("trial").replaceChildren(content);
  byId("trial").showModal();
}

byId("filters").oninput = filter;
byId("previous").onclick = () => turnTo(start - PAGE);
byId("next").onclick = () => turnTo(start + PAGE);
byId("trial").onclick = (event) => {
  if (event.target === byId("trial")) byId("trial").close();
};
for (const cell of document.querySelectorAll("button.cell")) {
  cell.onclick = () => open(trials.find((trial) => trial.id === cell.dataset.trial));
}
addEventListener("pageshow", filter); // Going back to the page can put values in the filters with no input event.
filter();
