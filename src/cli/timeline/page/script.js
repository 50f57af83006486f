// Draws the timeline that page.rs has put in #data. A workflow's text is only ever set as text.
"use strict";
const byId = (id) => document.getElementById(id);
const timeline = JSON.parse(byId("data").textContent);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function time(millis) {
  const seconds = Math.floor(millis / 1000);
  if (millis === 0) return "0s";
  if (seconds < 1) return `${millis}ms`;
  if (seconds < 10) return `${Math.floor(millis / 100) / 10}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h${Math.floor((seconds % 3600) / 60)}m`;
}

function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), 4);
  return `${Math.round((count / 1024 ** power) * 10) / 10} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function timeIn(attempt, wanted) {
  const spans = attempt.spans.filter(([stage]) => stage === wanted);
  return spans.length ? spans.reduce((sum, [, from, to]) => sum + to - from, 0) : null;
}

const hasFailed = (attempt) => attempt.phase === "Failed" || attempt.phase === "Error";
const stages = timeline.stages.filter((stage) => timeline.attempts.some((attempt) => timeIn(attempt, stage)));
const figures = [
  { title: "total", value: ({ spans }) => spans.at(-1)[2] - spans[0][1], show: time },
  ...stages.map((stage) => ({ title: stage, value: (attempt) => timeIn(attempt, stage), show: time })),
  { title: "memory", value: (attempt) => attempt.memory, show: bytes },
  { title: "CPU", value: (attempt) => attempt.cpu, show: time },
];

function bar(attempt) {
  const percent = (millis) => `${(100 * millis) / (timeline.duration || 1)}%`;
  const lasting = attempt.spans.filter(([, from, to]) => to > from);
  return (lasting.length ? lasting : attempt.spans.slice(-1)).map(([stage, from, to]) => {
    const span = make("i", stage);
    Object.assign(span.style, { left: percent(from), width: percent(to - from) });
    span.title = `${stage} for ${time(to - from)}, from ${time(from)}`;
    return span;
  });
}

function row(attempt) {
  const figure = ({ value, show }) => make("div", "figure", value(attempt) === null ? "" : show(value(attempt)));
  const cells = [make("div", "label", attempt.label), make("div", "bar", ...bar(attempt)), ...figures.map(figure)];
  const element = make("div", "row", ...cells, make("div", "cause", attempt.cause));
  for (const cell of element.children) cell.role = "cell";
  element.classList.toggle("critical", attempt.critical);
  element.classList.toggle("failed", hasFailed(attempt));
  Object.assign(element, { role: "row", tabIndex: 0 });
  element.onfocus = () => {
    const words = [attempt.phase, attempt.pod, attempt.message].filter(Boolean).join("  ");
    byId("details").replaceChildren(make("b", "", attempt.label), `  ${words}`);
  };
  return element;
}

const rows = timeline.attempts.map((attempt, place) => ({ attempt, place, element: row(attempt) }));

function show() {
  const wanted = byId("filter").value.toLowerCase();
  const shown = rows.filter(
    ({ attempt }) =>
      (attempt.critical || !byId("only-critical").checked) &&
      (hasFailed(attempt) || !byId("only-failed").checked) &&
      [attempt.label, attempt.cause, attempt.message].some((text) => text.toLowerCase().includes(wanted)),
  );
  const fragment = new DocumentFragment();
  shown.forEach(({ element }) => fragment.append(element));
  byId("rows").replaceChildren(fragment);
  byId("count").textContent = `${shown.length} of ${rows.length} attempts`;
}

function heading(className, children, compare, order = "ascending") {
  const cell = make("div", className, make("button", "", ...children));
  cell.role = "columnheader";
  cell.firstChild.onclick = () => {
    for (const other of byId("head").children) other.ariaSort = other === cell ? order : null;
    rows.sort((a, b) => compare(a.attempt, b.attempt) || a.place - b.place);
    show();
  };
  return cell;
}

const { compare } = new Intl.Collator(undefined, { numeric: true });
const ticks = [0, 1, 2, 3, 4].map((fifth) => make("span", "", time((timeline.duration * fifth) / 5)));
const largestFirst = (value) => (a, b) => (value(b) ?? -1) - (value(a) ?? -1);
byId("head").append(
  heading("label", ["step"], (a, b) => compare(a.label, b.label)),
  heading("axis", ticks, () => 0),
  ...figures.map(({ title, value }) => heading("figure", [title], largestFirst(value), "descending")),
  heading("cause", ["cause"], (a, b) => compare(a.cause, b.cause)),
);
document.body.style.setProperty("--figures", figures.length);
document.title = `${timeline.name}: timeline`;
byId("name").textContent = timeline.name;
byId("summary").textContent = `${timeline.phase}, ${time(timeline.duration)} from ${timeline.start}`;
const shares = timeline.shares.map(([stage, millis]) => `${time(millis)} ${stage}`);
byId("shares").textContent = `★ The critical path: ${shares.join(", ")}`;
byId("shares").after(...timeline.fallbacks.map((sentence) => make("p", "", sentence)));
byId("key").append(...stages.map((stage) => make("span", "", make("i", stage), stage)));
byId("controls").oninput = show;
show();
