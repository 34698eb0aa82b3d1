// Ties the rest together. Every control changes `choices`, which the address holds, and the page is drawn from those.
/* global Model, Graph, Timeline, MethodTable, Address, byId, element */
/* global showFindings, showFacts, listValues, describeBox, describeMethod, describeZoom */
"use strict";

const VIEWS = ["callees", "callers", "table", "method"];
const kinds = JSON.parse(byId("data").textContent);
const models = new Map();
const drawn = new Map(); // for each step of drawing, what it was last done for
let choices, activeModel, zoomedWeights, isMatch;

const showMethod = (method) => choose({ view: "method", method });
const zoomKey = () => (choices.view === "callers" ? "leaf" : "zoom");
const hasGraph = () => choices.view === "callees" || choices.view === "callers";
const graph = new Graph(
  byId("graph"),
  (box) => describeBox(activeModel, box),
  (path) => choose({ [zoomKey()]: path }),
);
const timeline = new Timeline(byId("timeline"), (from, to) => choose({ from, to }));
const table = new MethodTable(byId("table"), { self: "Self", total: "Total" }, showMethod);
const neighbours = ["callers", "callees"].map((id) => new MethodTable(byId(id), { total: "Total" }, showMethod));

function modelOf(event, stacksName) {
  const kind = kinds.find((other) => other.event === event) ?? kinds[0];
  const stacks = kind.stacks.find(({ name }) => name === stacksName) ?? kind.stacks[0];
  if (!models.has(stacks)) models.set(stacks, new Model(kind, stacks));
  return models.get(stacks);
}

// Whether a step must be done again, as one of the things that it depends on has changed.
function isStale(step, ...inputs) {
  const same = (a, b) => (Array.isArray(a) ? String(a) === String(b) : a === b);
  const last = drawn.get(step);
  drawn.set(step, inputs);
  return !last || !inputs.every((input, index) => same(input, last[index]));
}

function settleModel() {
  const { event, stacks, endpoint, thread, from, to, plumbing } = choices;
  activeModel = modelOf(event, stacks);
  if (isStale("facts", activeModel)) showFacts(activeModel);
  if (!isStale("samples", activeModel, endpoint, thread, from, to, plumbing)) return;
  activeModel.narrow(choices);
  for (const label of ["endpoint", "thread"]) listValues(activeModel, label, choices[label]);
}

function search() {
  const { search: text, regex } = choices;
  let test = (name) => name.toLowerCase().includes(text.toLowerCase());
  let trouble = "";
  try {
    if (regex) test = RegExp.prototype.test.bind(new RegExp(text, "i"));
  } catch (error) {
    [test, trouble] = [() => false, `Not a regular expression: ${error.message.split(": ").at(-1)}`];
  }
  graph.matches = text === "" ? [] : activeModel.names.map((name, frame) => frame > 0 && test(name));
  isMatch = text === "" ? null : activeModel.markUnder(graph.matches);
  const weight = isMatch && zoomedWeights.selves[0].reduce((sum, self, node) => (isMatch[node] ? sum + self : sum), 0);
  const where = zoomedWeights === activeModel.all ? "" : " in the zoom";
  byId("matched").textContent = trouble || (isMatch ? `${activeModel.formatShare(weight)} matched${where}` : "");
  byId("matched").className = trouble ? "wrong" : "";
}

function showControls() {
  const press = (button, isPressed) => button.setAttribute("aria-pressed", isPressed);
  for (const view of VIEWS) press(byId(`show-${view}`), view === choices.view);
  for (const button of byId("kinds").children) press(button, button.value === activeModel.event);
  for (const id of ["regex", "plumbing", "widths"]) byId(id).checked = choices[id];
  for (const id of ["from", "to"]) byId(id).value = choices[id] || "";
  if (byId("search").value !== choices.search) byId("search").value = choices.search;
  for (const id of ["table", "method"]) byId(id).hidden = choices.view !== id;
  byId("graph").hidden = !hasGraph();
  byId("time").hidden = !activeModel.moments;
  byId("next").hidden = !hasGraph() || choices.search === "";
  byId("reset").disabled = choices.zoom.length + choices.leaf.length === 0;
}

// Each graph zooms by its own path, and has only the stacks that the other's path leaves.
function drawGraph() {
  const { view, zoom, leaf, widths } = choices;
  const isInverted = view === "callers";
  const isNew = isStale("boxes", activeModel.all, isInverted, isInverted ? zoom : leaf);
  if (isNew)
    graph.show(activeModel, isInverted ? activeModel.within(zoom, []) : activeModel.within([], leaf), isInverted);
  graph.side = Number(widths && activeModel.isComparison);
  if (isStale("layout", graph.root, choices[zoomKey()], widths, byId("graph").clientWidth))
    graph.zoom(choices[zoomKey()]);
  if (isNew && !isInverted && zoom.length + leaf.length === 0) graph.reveal(activeModel.hottestPath().length);
  else graph.paint();
}

function drawMethod() {
  const frame = activeModel.frameByName.get(choices.method);
  describeMethod(activeModel, choices.method, activeModel.methods(activeModel.all)[frame]);
  (frame ? activeModel.neighbours(frame) : [[], []]).forEach((rows, index) =>
    neighbours[index].show(activeModel, rows),
  );
}

function draw() {
  settleModel();
  if (!VIEWS.includes(choices.view)) choices.view = VIEWS[0];
  for (const key of ["zoom", "leaf"]) if (!choices[key].every((frame) => activeModel.names[frame])) choices[key] = [];
  if (isStale("zoom", activeModel.all, choices.zoom, choices.leaf))
    zoomedWeights = activeModel.within(choices.zoom, choices.leaf);
  if (isStale("search", zoomedWeights, choices.search, choices.regex)) search();
  showControls();
  describeZoom(activeModel, choices.view === "method" ? Address.DEFAULTS : choices, zoomedWeights);
  if (activeModel.moments)
    timeline.show(activeModel, kinds.some(({ event }) => event === "gc") ? modelOf("gc") : null, isMatch);
  if (hasGraph()) return drawGraph();
  byId("details").replaceChildren();
  if (choices.view === "method") return drawMethod();
  table.show(
    activeModel,
    activeModel.methods(zoomedWeights).filter((row) => !isMatch || graph.matches[row.frame]),
  );
}

// In other stacks the zoom is found again by its names.
function choose(changes, isNewStep = true) {
  const names = [choices.zoom, choices.leaf].map((path) => path.map((frame) => activeModel.names[frame]));
  Object.assign(choices, changes);
  if (["event", "stacks", "plumbing"].some((key) => key in changes)) {
    settleModel();
    [choices.zoom, choices.leaf] = names.map((path, index) =>
      path.length > 0 ? activeModel.findPath(path, index > 0) : [],
    );
  }
  Address.write(choices, isNewStep);
  draw();
}

function showView(view) {
  if (view === "method" && hasGraph() && graph.selected.frame) showMethod(activeModel.names[graph.selected.frame]);
  else choose({ view });
}

function nextMatch() {
  const [number, count] = graph.selectNextMatch();
  search();
  if (!byId("matched").className)
    byId("matched").append(count > 0 ? `: box ${number} of ${count}` : ", in no box wide enough to draw");
}

function toggleTheme() {
  document.documentElement.classList.toggle("dark");
  draw();
}

function following(list, current) {
  return list[(list.findIndex(current) + 1) % list.length];
}

function handleKey(event) {
  const actions = {
    "/": () => byId("search").focus(),
    ...Object.fromEntries(VIEWS.map((view, index) => [index + 1, () => showView(view)])),
    k: () => choose({ event: following(kinds, (kind) => kind.event === activeModel.event).event }),
    l: () => choose({ stacks: following(activeModel.stacks, ({ name }) => name === activeModel.name).name }),
    p: () => byId("plumbing").click(),
    b: () => activeModel.isComparison && byId("widths").click(),
    e: () => byId("endpoint").focus(),
    t: toggleTheme,
    Escape: () => byId("reset").click(),
    ...(hasGraph() && {
      n: () => isMatch && nextMatch(),
      ArrowLeft: () => graph.move(-1, 0),
      ArrowRight: () => graph.move(1, 0),
      ArrowUp: () => graph.move(0, -1),
      ArrowDown: () => graph.move(0, 1),
      ...(event.target.tagName !== "BUTTON" && { Enter: () => graph.askToZoom(graph.selected) }),
    }),
  };
  if (event.target.matches("select, input:not([type=checkbox])")) {
    if (event.key === "Enter") byId("graph").focus();
  } else if (Object.hasOwn(actions, event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    actions[event.key]();
  }
}

function followAddress() {
  choices = Address.read();
  draw();
}

for (const { event, title } of kinds) {
  byId("kinds").append(Object.assign(element("button", title), { value: event }), " ");
  byId("kinds").lastElementChild.addEventListener("click", () => choose({ event }));
}
byId("kinds").hidden = kinds.length < 2;
for (const view of VIEWS) byId(`show-${view}`).addEventListener("click", () => showView(view));
for (const id of ["stacks", "endpoint", "thread"])
  byId(id).addEventListener("change", () => choose({ [id]: byId(id).value }));
for (const id of ["regex", "plumbing", "widths"])
  byId(id).addEventListener("change", () => choose({ [id]: byId(id).checked }));
for (const id of ["from", "to"])
  byId(id).addEventListener("change", () => choose({ [id]: Math.max(Number(byId(id).value), 0) }));
byId("search").addEventListener("input", () => choose({ search: byId("search").value }, choices.search === ""));
byId("next").addEventListener("click", nextMatch);
byId("reset").addEventListener("click", () => choose({ zoom: [], leaf: [] }));
byId("theme").addEventListener("click", toggleTheme);
// After the mouse has pressed a button, Enter is meant for the graph.
document.querySelector("nav").addEventListener("click", (event) => {
  if (event.detail > 0 && event.target.tagName === "BUTTON") byId("graph").focus();
});
addEventListener("keydown", handleKey);
addEventListener("resize", draw);
addEventListener("popstate", followAddress);
document.documentElement.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
showFindings(kinds, (event, method) => choose({ event, view: "method", method }));
followAddress();
performance.mark("drawn");
