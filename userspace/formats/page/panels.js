// Fills the parts of the page that are text: findings, facts, lists to choose from, and what is said of a box or a method.
/* global CATEGORIES, element, swatch */
/* exported byId, showFindings, showFacts, listValues, describeBox, describeMethod, describeZoom */
"use strict";

const byId = (id) => document.getElementById(id);
const MAX_LISTED_PACKAGES = 5;

// `onChoose` gets the name of a kind of event and that of a method.
function showFindings(kinds, onChoose) {
  for (const { event, findings } of kinds) {
    for (const { text, method, command } of findings) {
      const at = method ? text.lastIndexOf(method) : text.length;
      const link = method ? element("button", method) : "";
      if (method) link.addEventListener("click", () => onChoose(event, method));
      byId("findings").append(
        element("li", text.slice(0, at), link, text.slice(at + method.length), " ", element("code", command)),
      );
      byId("findings").hidden = false;
    }
  }
}

function showFacts(model) {
  const service = model.facts.find(([name]) => name === "service");
  const title = `${model.title}${service ? ` of ${service[1]}` : ""}${model.isComparison ? ": what changed" : ""}`;
  document.title = byId("title").textContent = title;
  const share = ([name, weight]) => `${name} ${model.constructor.round((100 * weight) / model.total)}%`;
  const packages = model.packages.slice(0, MAX_LISTED_PACKAGES).map(share).join(", ");
  const facts = [...model.facts, ...(packages ? [["packages", packages]] : [])];
  byId("facts").replaceChildren(
    ...facts.map(([name, value]) => element("div", element("dt", name), element("dd", value))),
  );
  const changes = Object.entries({
    "--grew": "grew",
    "--shrank": "shrank",
    "--moved": "changed here, but not the method as a whole",
    "--other": "within noise (~)",
  });
  const legend = model.isComparison ? changes : CATEGORIES.filter((_, category) => model.categories.includes(category));
  byId("legend").replaceChildren(
    ...legend.map(([variable, name]) => element("span", swatch(variable), name)),
    element("span", "Click or Enter zooms, arrow keys move, Escape resets"),
  );
  byId("widths-label").hidden = !model.isComparison;
  byId("stacks").hidden = model.stacks.length < 2;
  byId("stacks").replaceChildren(...model.stacks.map(({ name }) => new Option(`${name} stacks`, name)));
  byId("stacks").value = model.name;
}

// The heaviest come first.
function listValues(model, label, chosen) {
  const { values } = model[label];
  const select = byId(label);
  select.hidden = values.length < (label === "thread" ? 3 : 2);
  if (select.hidden) return;
  const weights = model.labelWeights(label);
  const indexes = [...values.keys()].filter((index) => index > 0 || weights[0] > 0);
  indexes.sort((a, b) => weights[b] - weights[a]);
  select.replaceChildren(new Option(`All ${label}s`, ""));
  for (const index of indexes)
    select.append(new Option(`${model.formatShare(weights[index])} ${values[index]}`, values[index]));
  select.value = values.includes(chosen) ? chosen : "";
}

function describeWeights(model, values, isNoise) {
  const numbers = `${model.formatWeight(values[0])}${model.unit ? "" : ` ${model.counted}`}, ${model.formatShare(values[0])}`;
  if (!model.isComparison) return numbers;
  return `${numbers}; before ${model.formatCompared(values[1])}, ${model.formatChange(values, isNoise ?? model.isNoise(values))}`;
}

function describeBox(model, { frame, values, awaiting, inlined }) {
  const part = (weight, how) => (weight > 0 ? ` (${Math.round((100 * weight) / values[0])}% of it ${how})` : "");
  let note = part(awaiting, "as an awaiting caller") + part(inlined, "inlined");
  const method = frame ? model.methods(model.all)[frame] : null;
  if (method?.total.some((total, side) => Math.abs(total - values[side]) >= 0.5)) {
    note += ` — in all its boxes: ${describeWeights(model, method.total, model.isComparison && model.isNoiseOf(method, "total"))}`;
  }
  byId("details").replaceChildren(element("b", describeWeights(model, values)), " ", model.names[frame], note);
}

// `row` is undefined if the method is not in this model.
function describeMethod(model, name, row) {
  const tell = (measure) => describeWeights(model, row[measure], model.isComparison && model.isNoiseOf(row, measure));
  byId("method-name").textContent = name || "Choose a method in the graph or the table";
  if (row) byId("method-weights").textContent = `Total in all its boxes: ${tell("total")}. Self: ${tell("self")}.`;
  else byId("method-weights").textContent = name ? "It has no samples here." : "";
}

function describeZoom(model, { zoom, leaf }, weights) {
  const parts = [];
  if (zoom.length > 0) parts.push(`under ${model.names[zoom.at(-1)]}`);
  if (leaf.length > 0)
    parts.push(`that end in ${model.names[leaf[0]]}${leaf.length > 1 ? ` from ${model.names[leaf.at(-1)]}` : ""}`);
  const share = model.formatShare(weights.totals[0][0]);
  byId("zoomed").textContent = parts.length > 0 ? `Zoomed to ${share}: the stacks ${parts.join(" ")}` : "";
}
