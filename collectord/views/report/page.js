"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 100;
const HIGHLIGHTED = 10;
const COLOURS = {
  failed: "#c62f2f", diverged: "#9c36b5", unknown: "#7a1f1f", stalled: "#a86400", cancelled: "#8a6d1d",
  requeued: "#3b5bdb", running: "#0b7f95", pending: "#6b7480", done: "#2b8043",
};

const byId = (id) => document.getElementById(id);
const isNumber = (value) => typeof value === "number";
const spell = (value) => (value === null ? "" : typeof value === "object" ? JSON.stringify(value) : String(value));
const rounded = (value) => {
  if (!isNumber(value)) return spell(value);
  return Math.abs(value) >= 1e7 ? value.toExponential(3) : String(Number(value.toPrecision(6)));
};
// Plotly reads a few HTML tags, and %{...}, in its labels.
const label = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const short = (text) => label(text.length > 32 ? `…${text.slice(-31)}` : text);
const sum = (runs) => runs.reduce((total, run) => total + run.bytes, 0);

function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 5);
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

function element(tag, ...content) {
  const made = document.createElement(tag);
  made.append(...content);
  return made;
}

function badge(state, text = state) {
  const made = Object.assign(element("span", text), { className: "state" });
  made.style.background = COLOURS[state];
  return made;
}

function groups(items, keyOf) {
  const found = new Map();
  for (const item of items) {
    if (!found.has(keyOf(item))) found.set(keyOf(item), []);
    found.get(keyOf(item)).push(item);
  }
  return [...found].sort((a, b) => b[1].length - a[1].length || (a[0] < b[0] ? -1 : 1));
}

function draw(target, traces, x, y, layout = {}) {
  const axis = (title, more) => ({ title: { text: label(title) }, automargin: true, gridcolor: "#e8ebef", zeroline: false, exponentformat: "e", ...more });
  Plotly.react(target, traces, {
    margin: { t: 32, r: 16, b: 48, l: 56 }, font: { family: "system-ui, sans-serif" }, hovermode: "closest", showlegend: false,
    ...layout, xaxis: axis(x, layout.xaxis), yaxis: axis(y, layout.yaxis),
  }, { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["sendChartToCloud"] });
}

// Runs are ranked by the metric that most of them have. One that diverged never is.
const [metric, measured] = groups(data.runs.filter((run) => run.metric), (run) => run.metric)[0] || ["the metric", []];
const sign = measured.length && measured[0].goal === "max" ? -1 : 1;
const ranked = measured.filter((run) => isNumber(run.best) && run.state !== "diverged").sort((a, b) => sign * (a.best - b.best));
ranked.forEach((run, index) => { run.rank = index + 1; });
for (const run of data.runs) {
  run.words = [run.name, ...data.params.map((name, index) => `${name}=${spell(run.params[index])}`)].join(" ").toLowerCase();
}

const columns = [
  { title: "#", value: (run) => run.rank ?? null, isNumber: true },
  { title: "run", value: (run) => run.name },
  { title: "state", value: (run) => run.state, show: badge },
  { title: "progress", value: (run) => run.progress, isNumber: true },
  { title: "best", value: (run) => (run.metric === metric ? run.best : null), show: rounded, isNumber: true },
  { title: "at", value: (run) => (run.metric === metric ? run.at : null), isNumber: true },
  ...data.results.map((title, index) => ({ title, value: (run) => run.results[index], show: rounded, isNumber: true })),
  ...data.params.map((title, index) => ({ title, value: (run) => run.params[index] })),
  { title: "disk", value: (run) => run.bytes, show: size, isNumber: true },
  { title: "checkpoint", value: (run) => run.checkpoint },
];
const view = { column: columns[0], direction: 1, rows: PAGE, runs: [] };
const collator = new Intl.Collator(undefined, { numeric: true });

function select() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const state = byId("state").value;
  view.runs = data.runs.filter((run) => (!state || run.state === state) && words.every((word) => run.words.includes(word)));
  view.runs.sort((first, second) => {
    const [a, b] = [view.column.value(first), view.column.value(second)];
    if (a === null || b === null) return (a === null) - (b === null);
    return view.direction * (isNumber(a) && isNumber(b) ? a - b : collator.compare(spell(a), spell(b)));
  });
  byId("matching").textContent = `${view.runs.length} of ${data.runs.length} runs`;
}

function showGlance() {
  const cards = [[String(data.runs.length), "runs"], [size(sum(data.runs)), "in checkpoints"]];
  if (data.through !== null) cards.splice(1, 0, [`${Math.floor(100 * data.through)}%`, "through"]);
  if (ranked.length) cards.push([rounded(ranked[0].best), `best ${metric}`], [ranked[0].name, "leads"]);
  byId("glance").append(...cards.map(([value, text]) => Object.assign(element("div", element("b", value), text), { className: "card" })));
  for (const state of data.states) {
    const count = data.runs.filter((run) => run.state === state).length;
    if (count) {
      byId("states").append(badge(state, `${count} ${state}`));
      byId("state").append(new Option(state));
    }
  }
  byId("notices").append(...data.notices.map((notice) => element("p", notice)));
  byId("ranked-by").textContent = `By the best ${metric}; ${sign > 0 ? "lower" : "higher"} is better. Diverged runs are not ranked.`;
  const names = groups(data.runs.flatMap((run) => Object.keys(run.curves)), (name) => name).map(([name]) => name);
  byId("curve").append(...names.map((name) => new Option(name, name, false, name === metric)));
  byId("leaderboard").tHead.append(element("tr", ...columns.map((column) => {
    column.cell = Object.assign(element("th", element("button", column.title)), { className: column.isNumber ? "number" : "" });
    column.cell.onclick = () => {
      Object.assign(view, { column, direction: view.column === column ? -view.direction : 1 });
      select();
      showTable();
      showCurves();
    };
    return column.cell;
  })));
}

function showTable() {
  for (const column of columns) {
    column.cell.ariaSort = column === view.column ? (view.direction > 0 ? "ascending" : "descending") : null;
  }
  byId("leaderboard").tBodies[0].replaceChildren(...view.runs.slice(0, view.rows).map((run) => element("tr", ...columns.map((column) => {
    const value = column.value(run);
    return Object.assign(element("td", (column.show || spell)(value)), { className: column.isNumber ? "number" : "", title: spell(value) });
  }))));
  byId("more").hidden = view.runs.length <= view.rows;
}

function showCurves() {
  const name = byId("curve").value;
  const withDiverged = byId("diverged").checked || view.runs.every((run) => run.state === "diverged");
  const runs = view.runs.filter((run) => Object.hasOwn(run.curves, name) && (withDiverged || run.state !== "diverged"));
  const others = runs.slice(HIGHLIGHTED).map((run) => run.curves[name]);
  // One trace with gaps draws thousands of curves far faster than a trace for each.
  const joined = (key) => others.flatMap((curve) => [...curve[key], null]);
  const crowd = { x: joined("x"), y: joined("y"), mode: "lines", name: `${others.length} more`, hoverinfo: "skip", line: { color: "#d3d8df", width: 1 } };
  const leaders = runs.slice(0, HIGHLIGHTED).map((run) => ({
    x: run.curves[name].x, y: run.curves[name].y, name: short(run.name), hoverlabel: { namelength: -1 },
    mode: run.curves[name].x.length < 30 ? "lines+markers" : "lines",
  }));
  draw("curves", others.length ? [crowd, ...leaders] : leaders, runs.length ? runs[0].curves[name].unit : "", name, {
    showlegend: true, legend: innerWidth < 700 ? { orientation: "h", y: -0.25 } : {}, yaxis: { type: byId("log").checked ? "log" : "linear" },
  });
}

function showParameters(scored) {
  if (!data.params.length) byId("parameters").replaceChildren(element("p", "No parameter varies across these runs."));
  data.params.forEach((name, index) => {
    const target = byId("parameters").children[index] || byId("parameters").appendChild(Object.assign(element("div"), { className: "plot" }));
    const runs = scored.filter((run) => run.params[index] !== null);
    const values = runs.map((run) => run.params[index]);
    const isNumeric = values.every(isNumber);
    const isWide = isNumeric && Math.min(...values) > 0 && Math.max(...values) / Math.min(...values) >= 20;
    draw(target, [{
      x: isNumeric ? values : values.map((value) => label(spell(value))), y: runs.map((run) => run.best), text: runs.map((run) => label(run.name)),
      mode: "markers", marker: { color: runs.map((run) => COLOURS[run.state]), size: runs.length > 200 ? 4 : 9, opacity: 0.8 },
    }], name, metric, { xaxis: { type: isWide ? "log" : isNumeric ? "linear" : "category", dtick: isWide ? 1 : undefined } });
  });
}

function showDistribution(scored) {
  const values = scored.map((run) => run.best).sort((a, b) => sign * (a - b));
  draw("histogram", [{ x: values, type: "histogram", marker: { color: "#2563c9" } }], `best ${metric}`, "runs", { bargap: 0.05 });
  const shares = values.map((_, index) => (index + 1) / values.length);
  draw("cumulative", [{ x: values, y: shares, line: { shape: "hv", color: "#2563c9" } }], `best ${metric}`, "runs at least this good", {
    yaxis: { tickformat: ".0%", range: [0, 1.05] },
  });
}

function showFailures() {
  const troubled = view.runs.filter((run) => run.cause || ["cancelled", "stalled", "unknown"].includes(run.state));
  const sections = groups(troubled, (run) => run.cause || run.state).map(([cause, runs]) => Object.assign(element(
    "details", element("summary", `${cause}: ${runs.length}`), ...runs.map((run) => element("p", run.name, element("code", run.evidence || ""))),
  ), { open: runs.length <= 5 }));
  byId("failures").replaceChildren(...(sections.length ? sections : [element("p", "None.")]));
}

function showDisk() {
  const bars = (target, items, title) => draw(target, [{
    type: "bar", orientation: "h", x: items.map((item) => item.bytes), y: items.map((_, index) => index),
    text: items.map((item) => size(item.bytes)), hoverinfo: "text", marker: { color: items.map((item) => COLOURS[item.state]) },
  }], title, "", {
    xaxis: { tickformat: "~s", ticksuffix: "B" },
    yaxis: { autorange: "reversed", tickvals: items.map((_, index) => index), ticktext: items.map((item) => `${short(item.name)} `), showgrid: false },
  });
  const largest = (items) => items.filter((item) => item.bytes).sort((a, b) => b.bytes - a.bytes).slice(0, 12);
  bars("disk-states", largest(groups(view.runs, (run) => run.state).map(([state, runs]) => ({ name: state, state, bytes: sum(runs) }))), "checkpoints, by state");
  bars("disk-runs", largest(view.runs), "checkpoints of the largest runs");
}

function showAll() {
  view.rows = PAGE;
  select();
  showTable();
  showCurves();
  const scored = view.runs.filter((run) => run.rank);
  showParameters(scored);
  showDistribution(scored);
  showFailures();
  showDisk();
}

let typing;
byId("filter").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(showAll, 150);
};
byId("state").onchange = showAll;
byId("curve").onchange = byId("log").onchange = byId("diverged").onchange = showCurves;
byId("more").onclick = () => {
  view.rows += 5 * PAGE;
  showTable();
};
showGlance();
showAll();
