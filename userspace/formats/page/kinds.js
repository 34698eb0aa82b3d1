// Only in a page with several kinds of event: the buttons, and the key, that switch between them.
/* global Model, model, state, byId, element, showFacts, showView */
"use strict";

const kinds = [{ ...model }, ...model.otherKinds.map((data) => new Model(data))];
const kindButtons = kinds.map(({ title }, index) => {
  const button = Object.assign(element("button", title), { title: "The kind of event (k)" });
  button.ariaPressed = String(index === 0);
  button.addEventListener("click", () => showKind(index));
  return button;
});

// The graph and the controls hold on to `model`, so it is its content that changes. The search and the switches stay.
function showKind(index) {
  Object.assign(model, kinds[index], { hidesPlumbing: model.hidesPlumbing });
  state.methods = null;
  kindButtons.forEach((button, other) => (button.ariaPressed = String(other === index)));
  for (const id of ["facts", "legend", "details"]) byId(id).replaceChildren();
  showFacts();
  showView(state.view);
}

const kindGroup = Object.assign(element("span"), { id: "kinds", role: "group", ariaLabel: "Kind of event" });
kindGroup.append(...kindButtons.flatMap((button) => [button, " "]));
document.querySelector("nav").prepend(kindGroup);
addEventListener("keydown", (event) => {
  const isTyping = event.target === byId("search") || event.target === byId("endpoint");
  if (event.key !== "k" || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  showKind((kindButtons.findIndex((button) => button.ariaPressed === "true") + 1) % kinds.length);
});
showView(state.view); // the new buttons may have changed the room for the graph
