// Ties the model and the graph to the page: facts, search, the table, switches and keys. Names only ever become text.
/* global Model, Graph, CATEGORIES */
"use strict";

const TABLE_PAGE = 500;
const byId = (id) => document.getElementById(id);
const model = new Model(JSON.parse(byId("data").textContent));
const graph = new Graph(model, byId("graph"), describe);
const state = { view: "callees", sortColumn: 0, isAscending: false, rowLimit: TABLE_PAGE, methods: null, endpoint: "" };

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function swatch(variable) {
  const made = Object.assign(element("span"), { className: "swatch" });
  made.style.background = `var(${variable})`;
  return made;
}

function describe({ frame, values, awaiting, inlined }) {
  const unit = model.unit ? "" : ` ${model.counted}`;
  let numbers = `${model.formatWeight(values[0])}${unit}, ${model.formatShare(values[0])}`;
  if (model.isComparison) numbers += `; before ${model.formatShare(values[1])}, ${model.formatChange(values)}`;
  const part = (weight, how) => (weight > 0 ? ` (${Math.round((100 * weight) / values[0])}% of it ${how})` : "");
  const note = part(awaiting, "as an awaiting caller") + part(inlined, "inlined");
  byId("details").replaceChildren(element("b", numbers), " ", model.names[frame], note);
}

// Each column is a heading, what to sort by, and what to show.
function tableColumns() {
  const columns = [];
  for (const [heading, key] of Object.entries({ Self: "self", Total: "total" })) {
    const change = (row) => row[key][0] - row[key][1];
    const weight = (row) => row[key][0];
    if (model.isComparison) columns.push([`${heading} change`, change, (row) => model.formatChange(row[key])]);
    columns.push([heading, weight, (row) => model.formatWeight(weight(row))]);
    columns.push([`${heading} %`, weight, (row) => model.formatShare(weight(row))]);
  }
  return [...columns, ["Name", (row) => row.name, nameCell]];
}

function nameCell(row) {
  const button = element("button", swatch(CATEGORIES[model.categories[row.frame]][0]), row.name);
  button.addEventListener("click", () => {
    byId("search").value = row.name;
    showView("callees");
  });
  return button;
}

function headingCell([heading], index) {
  const cell = element("th", element("button", heading));
  if (index === state.sortColumn) cell.ariaSort = state.isAscending ? "ascending" : "descending";
  cell.addEventListener("click", () => {
    state.isAscending = index === state.sortColumn ? !state.isAscending : heading === "Name";
    state.sortColumn = index;
    fillTable();
    byId("columns").children[index].firstChild.focus();
  });
  return cell;
}

function fillTable() {
  state.methods ??= model.methods();
  const columns = tableColumns();
  const key = columns[state.sortColumn][1];
  const rows = state.methods.filter((row) => byId("search").value === "" || graph.matches[row.frame]);
  rows.sort((a, b) => ((key(a) > key(b)) - (key(a) < key(b))) * (state.isAscending ? 1 : -1));
  const tableRow = (row) => element("tr", ...columns.map(([, , show]) => element("td", show(row))));
  byId("columns").replaceChildren(...columns.map(headingCell));
  byId("rows").replaceChildren(...rows.slice(0, state.rowLimit).map(tableRow));
  byId("more").hidden = rows.length <= state.rowLimit;
}

function search() {
  const text = byId("search").value;
  const { frames, weight } = model.search(text);
  graph.matches = frames;
  byId("matched").textContent = text === "" ? "" : `${model.formatShare(weight)} matched`;
  if (state.view === "table") fillTable();
  else graph.paint();
}

function showView(view) {
  state.view = view;
  for (const other of ["callees", "callers", "table"]) byId(`show-${other}`).ariaPressed = String(other === view);
  byId("graph").hidden = byId("reset").disabled = view === "table";
  byId("table").hidden = view !== "table";
  if (view !== "table") graph.show(view === "callers");
  search();
}

function redraw() {
  if (state.view !== "table") graph.zoom(graph.zoomed);
}

function toggleTheme() {
  document.documentElement.classList.toggle("dark");
  redraw();
}

function handleKey(event) {
  const inGraph = state.view !== "table" && !(event.key === "Enter" && event.target.tagName === "BUTTON");
  const actions = {
    "/": () => byId("search").focus(),
    1: () => showView("callees"),
    2: () => showView("callers"),
    3: () => showView("table"),
    p: () => byId("plumbing").click(),
    b: () => model.isComparison && byId("widths").click(),
    e: () => byId("endpoint").focus(),
    t: toggleTheme,
    ...(inGraph && {
      ArrowLeft: () => graph.move(-1, 0),
      ArrowRight: () => graph.move(1, 0),
      ArrowUp: () => graph.move(0, -1),
      ArrowDown: () => graph.move(0, 1),
      Enter: () => graph.zoom(graph.selected),
      Escape: () => graph.zoom(graph.root),
    }),
  };
  if (event.target === byId("search") || event.target === byId("endpoint")) {
    if (event.key === "Enter") byId("graph").focus();
  } else if (Object.hasOwn(actions, event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    actions[event.key]();
  }
}

// The heaviest come first. The choice carries over to another kind of event that has the same endpoint.
function listEndpoints() {
  const weights = model.endpointWeights();
  const [all, ...others] = model.endpoints.map((name, index) => {
    const text = index > 0 ? `${model.formatShare(weights[index])} ${name}` : name;
    return new Option(text, index);
  });
  others.sort((a, b) => weights[b.value] - weights[a.value]);
  byId("endpoint").hidden = !all;
  if (!all) return;
  byId("endpoint").replaceChildren(all, ...others);
  byId("endpoint").value = Math.max(model.endpoints.indexOf(state.endpoint), 0);
  model.chooseEndpoint(Number(byId("endpoint").value));
}

function showFacts() {
  const service = model.facts.find(([name]) => name === "service");
  const title = `${model.title}${service ? ` of ${service[1]}` : ""}${model.isComparison ? ": what changed" : ""}`;
  document.title = byId("title").textContent = title;
  byId("facts").append(
    ...model.facts.map(([name, value]) => element("div", element("dt", name), element("dd", value))),
  );
  const changes = Object.entries({ "--grew": "grew", "--shrank": "shrank", "--other": "within sampling noise (~)" });
  const legend = model.isComparison ? changes : CATEGORIES;
  byId("legend").append(...legend.map(([variable, name]) => element("span", swatch(variable), name)));
  byId("legend").append(element("span", "Click or Enter zooms, arrow keys move, Escape resets"));
  byId("widths-label").hidden = !model.isComparison;
  listEndpoints();
}

for (const view of ["callees", "callers", "table"])
  byId(`show-${view}`).addEventListener("click", () => showView(view));
byId("search").addEventListener("input", search);
byId("reset").addEventListener("click", () => graph.zoom(graph.root));
byId("theme").addEventListener("click", toggleTheme);
byId("plumbing").addEventListener("change", (event) => {
  model.hidesPlumbing = event.target.checked;
  state.methods = null;
  showView(state.view);
});
byId("endpoint").addEventListener("change", (event) => {
  state.endpoint = model.endpoints[event.target.value];
  state.methods = null;
  model.chooseEndpoint(Number(event.target.value));
  showView(state.view);
});
byId("widths").addEventListener("change", (event) => {
  graph.side = Number(event.target.checked);
  showView(state.view);
});
byId("more").addEventListener("click", () => {
  state.rowLimit += TABLE_PAGE;
  fillTable();
});
addEventListener("keydown", handleKey);
addEventListener("resize", redraw);
document.documentElement.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
showFacts();
showView("callees");
performance.mark("drawn");
