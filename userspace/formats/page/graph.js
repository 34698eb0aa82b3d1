// Draws the boxes that are in view on a canvas, with the root at the top, and keeps the zoom and the selection.
/* exported Graph, CATEGORIES */
"use strict";

// In the order of `enum category`.
const CATEGORIES = [
  ["--app", "app"],
  ["--framework", "framework"],
  ["--runtime", "runtime"],
  ["--gc", "GC"],
  ["--jit", "JIT compiler"],
  ["--native", "native"],
  ["--kernel", "kernel"],
  ["--other", "other"],
];

class Graph {
  static ROW_HEIGHT = 18;
  static MIN_WIDTH = 0.5;

  constructor(model, scroller, onPoint) {
    Object.assign(this, { model, scroller, onPoint, side: 0, matches: [] });
    this.canvas = scroller.querySelector("canvas");
    this.context = this.canvas.getContext("2d");
    scroller.addEventListener("scroll", () => this.paint());
    this.canvas.addEventListener("mousemove", (event) => onPoint(this.boxAt(event) ?? this.selected));
    this.canvas.addEventListener("mouseleave", () => onPoint(this.selected));
    this.canvas.addEventListener("click", (event) => this.zoom(this.boxAt(event) ?? this.zoomed));
  }

  show(isInverted) {
    this.isInverted = isInverted;
    this.root = this.model.rootBox(isInverted);
    this.zoom(this.root);
  }

  zoom(box) {
    this.zoomed = box;
    this.layOut();
    this.select(box);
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
        for (const child of this.model.children(box, this.isInverted)) {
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

  // Drops the namespace from the left, then the type, and only then the end of the method's own name.
  label(name, width) {
    const fits = (text) => this.context.measureText(text).width <= width;
    let text = name.slice(-400);
    let nesting = 0;
    for (let i = 0; i < text.length && !fits(text);) {
      const start = i;
      for (; i < text.length && (nesting > 0 || !(text[i] === "." || text.startsWith("::", i))); i++) {
        if ("<([".includes(text[i])) nesting++;
        else if (">)]".includes(text[i])) nesting--;
      }
      const rest = text.slice(i).replace(/^(\.|::)/, "");
      if (rest === "" || /^(lambda#|c?ctor\b|\d)/.test(rest)) break;
      text = rest;
      i = start;
    }
    if (fits(text)) return text;
    let length = Math.min(text.length, Math.floor(width / 4));
    while (length > 1 && !fits(`${text.slice(0, length)}…`)) length--;
    return length > 1 ? `${text.slice(0, length)}…` : "";
  }

  // A colour's variable and its strength.
  fill(box) {
    if (this.matches[box.frame]) return ["--match", 1];
    if (!this.model.isComparison) return [CATEGORIES[this.model.categories[box.frame]][0], 1];
    if (this.model.isNoise(box.values)) return ["--other", 1];
    const [after, before] = box.values;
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
      if (box.width > 24) context.fillText(this.label(this.model.names[box.frame], box.width - 7), box.x + 3, y + 9);
      if (box === this.selected && box.parent)
        context.strokeRect(box.x + 1, y + 1, box.width - 3, Graph.ROW_HEIGHT - 3);
    }
  }
}
