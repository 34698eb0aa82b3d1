// Draws the boxes that are in view on a canvas, with the root at the top, and keeps the selection.
/* exported Graph, CATEGORIES */
"use strict";

// In the order of `enum category`.
const CATEGORIES = [
  ["--app", "app"],
  ["--package", "package"],
  ["--generated", "generated"],
  ["--framework", "framework"],
  ["--runtime", "runtime"],
  ["--gc", "GC"],
  ["--jit", "JIT compiler"],
  ["--native", "native"],
  ["--kernel", "kernel"],
  ["--other", "other"],
];

const MANAGED_CATEGORIES = 4; // the first ones

class Graph {
  static ROW_HEIGHT = 18;
  static MIN_WIDTH = 0.5;

  // `onPoint` gets a box, and `onZoom` a path of frames.
  constructor(scroller, onPoint, onZoom) {
    Object.assign(this, { scroller, onPoint, onZoom, side: 0, matches: [] });
    this.canvas = scroller.querySelector("canvas");
    this.context = this.canvas.getContext("2d");
    scroller.addEventListener("scroll", () => this.paint());
    this.canvas.addEventListener("mousemove", (event) => {
      const box = this.boxAt(event);
      this.canvas.title = box ? this.model.names[box.frame] : "";
      onPoint(box ?? this.selected);
    });
    this.canvas.addEventListener("mouseleave", () => onPoint(this.selected));
    this.canvas.addEventListener("click", (event) => this.askToZoom(this.boxAt(event) ?? this.zoomed));
  }

  show(model, weights, isInverted) {
    Object.assign(this, { model, weights, isInverted, root: model.rootBox(weights, isInverted) });
  }

  children(box) {
    return this.model.children(box, this.weights, this.isInverted);
  }

  askToZoom(box) {
    const path = [];
    for (; box.parent; box = box.parent) path.unshift(box.frame);
    this.onZoom(path);
  }

  zoom(path) {
    let box = this.root;
    for (const frame of path) {
      const child = this.children(box).find((other) => other.frame === frame);
      if (!child) break;
      box = child;
    }
    this.zoomed = box;
    this.layOut();
    this.select(box);
  }

  // Brings that row into the upper part of the screen, unless it is well on it.
  reveal(depth) {
    const [top, height] = [depth * Graph.ROW_HEIGHT, this.scroller.clientHeight];
    if (top > this.scroller.scrollTop + 0.8 * height) this.scroller.scrollTop = top - 0.5 * height;
    this.paint();
  }

  // Selects the next of the boxes that match, the widest first. Gives its number and how many there are.
  selectNextMatch() {
    const isMatch = (box) => this.matches[box.frame] && box.depth >= this.zoomed.depth;
    const boxes = this.rows.flat().filter(isMatch);
    boxes.sort((a, b) => b.width - a.width);
    const index = (boxes.indexOf(this.selected) + 1) % boxes.length;
    if (boxes.length > 0) this.select(boxes[index]);
    return [index + 1, boxes.length];
  }

  select(box) {
    this.selected = box;
    const top = box.depth * Graph.ROW_HEIGHT;
    const least = top + 2 * Graph.ROW_HEIGHT - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, least), top);
    this.paint();
    this.onPoint(box);
  }

  // Moves the selection to a neighbour in its row, to its parent, or to its widest child.
  move(across, down) {
    const box = this.selected;
    const row = this.rows[box.depth + down] ?? [];
    let next = down < 0 ? box.parent : row[row.indexOf(box) + across];
    if (down > 0) next = row.filter((other) => other.parent === box).sort((a, b) => b.width - a.width)[0];
    if (next) this.select(next);
  }

  layOut() {
    const width = this.scroller.clientWidth;
    const scale = width / (this.zoomed.values[this.side] || 1);
    this.rows = [];
    for (let box = this.zoomed; box; box = box.parent) this.rows[box.depth] = [Object.assign(box, { x: 0, width })];
    for (let row = [this.zoomed]; row.length > 0; this.rows.push(row)) {
      const below = [];
      for (const box of row) {
        let x = box.x;
        for (const child of this.children(box)) {
          child.x = x;
          child.width = child.values[this.side] * scale;
          x += child.width;
          if (child.width >= Graph.MIN_WIDTH) below.push(child);
        }
      }
      row = below;
    }
    const height = Math.max(this.rows.length * Graph.ROW_HEIGHT, this.scroller.clientHeight);
    this.canvas.parentElement.style.height = `${height}px`;
  }

  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / Graph.ROW_HEIGHT)];
    return row?.find((box) => offsetX >= box.x && offsetX < box.x + box.width);
  }

  // Drops a method's namespace from the left, then its type, and only then the end of its own name. Whatever is left
  // out is marked, as the rest may be the whole name of something else.
  label(name, isMethod, width) {
    const fits = (text) => this.context.measureText(text).width <= width;
    let text = name.slice(0, 1000);
    let nesting = 0;
    for (let i = 0; isMethod && i < Math.min(name.length, 1000) && !fits(text); i++) {
      if ("<([".includes(name[i])) nesting++;
      if (">)]".includes(name[i])) nesting--;
      if (nesting !== 0 || !(name[i] === "." || name.startsWith("::", i))) continue;
      const rest = name.slice(i, i + 1000).replace(/^(\.|::)/, "");
      if (rest === "" || /^(lambda#|\.?c?ctor\b|\d)/.test(rest)) break;
      text = `…${rest}`;
    }
    if (fits(text)) return text;
    let length = Math.min(text.length, Math.floor(width / 4));
    while (length > 1 && !fits(`${text.slice(0, length)}…`)) length--;
    return length > (text[0] === "…" ? 2 : 1) ? `${text.slice(0, length)}…` : "";
  }

  // A colour's variable and its strength.
  fill(box) {
    if (this.matches[box.frame]) return ["--match", 1];
    if (!this.model.isComparison) return [CATEGORIES[this.model.categories[box.frame]][0], 1];
    if (this.model.isNoise(box.values)) return ["--other", 1];
    const [after, before] = box.values;
    // Its method may only have got another caller, whose old box has no width.
    const method = this.model.methods(this.model.all)[box.frame];
    const isAgainst = method.total[0] > method.total[1] !== after > before;
    if (box.frame && (isAgainst || this.model.isNoiseOf(method, "total"))) return ["--moved", 1];
    return [after > before ? "--grew" : "--shrank", 0.3 + (0.7 * Math.abs(after - before)) / Math.max(after, before)];
  }

  paint() {
    const { canvas, context } = this;
    const { clientWidth: width, clientHeight: height, scrollTop } = this.scroller;
    const style = getComputedStyle(canvas);
    const colours = {};
    const colour = (variable) => (colours[variable] ??= style.getPropertyValue(variable));
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineWidth: 2 });

    const first = Math.floor(scrollTop / Graph.ROW_HEIGHT);
    for (const box of this.rows.slice(first, first + Math.ceil(height / Graph.ROW_HEIGHT) + 1).flat()) {
      const y = box.depth * Graph.ROW_HEIGHT - scrollTop;
      const [variable, strength] = this.fill(box);
      context.globalAlpha = box.depth < this.zoomed.depth ? strength / 2 : strength;
      context.fillStyle = colour(variable);
      context.fillRect(box.x, y, box.width - (box.width > 2 ? 1 : 0), Graph.ROW_HEIGHT - 1);
      context.globalAlpha = 1;
      context.fillStyle = context.strokeStyle = colour("--text");
      const [name, isMethod] = [this.model.names[box.frame], this.model.categories[box.frame] < MANAGED_CATEGORIES];
      if (box.width > 24) context.fillText(this.label(name, isMethod, box.width - 7), box.x + 3, y + 9);
      if (box === this.selected && box.parent)
        context.strokeRect(box.x + 1, y + 1, box.width - 3, Graph.ROW_HEIGHT - 3);
    }
  }
}
