// Draws the strip of activity over time, and lets a stretch of it be chosen by dragging.
/* global CATEGORIES */
/* exported Timeline */
"use strict";

class Timeline {
  static COLUMN_WIDTH = 4;
  static MARK_HEIGHT = 5;
  static AXIS_HEIGHT = 13;
  static MIN_DRAG = 3;

  // `onChoose` gets seconds, or two zeros for all the time.
  constructor(canvas, onChoose) {
    Object.assign(this, { canvas, context: canvas.getContext("2d"), drag: null });
    const place = (event) => Math.min(Math.max(event.offsetX, 0), canvas.clientWidth);
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.drag = [place(event), place(event)];
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!this.drag) return;
      this.drag[1] = place(event);
      this.paint();
    });
    canvas.addEventListener("pointerup", () => {
      if (!this.drag) return;
      const [left, right] = this.drag.sort((a, b) => a - b);
      const time = (x) => Number(((x / canvas.clientWidth) * this.seconds).toFixed(3));
      this.drag = null;
      onChoose(...(right - left < Timeline.MIN_DRAG ? [0, 0] : [time(left), time(right)]));
    });
  }

  // `pauses` is the model of the page's gc event, if it has one. `isMatch` is by node, or null.
  show(model, pauses, isMatch) {
    const bins = () => new Float64Array(model.binCount);
    const [activity, matches, collections] = [bins(), bins(), bins()];
    const isCollector = (name, frame) => CATEGORIES[model.categories[frame]][0] === "--gc" || name === "[wait] GC";
    const isCollecting = model.markUnder(model.names.map(isCollector));
    model.eachMoment((node, set, weight, bin) => {
      if (isCollecting[node]) collections[bin] = 1;
      if (!model.isChosen(0, set)) return;
      activity[bin] += weight;
      if (isMatch?.[node]) matches[bin] += weight;
    });
    pauses?.eachMoment((node, set, weight, bin) => (collections[bin] = 1));
    const seconds = (model.binCount * model.binLength) / 1e9;
    Object.assign(this, { model, activity, matches, collections, seconds });
    this.paint();
  }

  // A column holds several ticks of the timer, or an even load would look ragged.
  columns(bins, width) {
    const { binCount, binLength, period } = this.model;
    const size = Math.ceil(Math.max((binCount * Timeline.COLUMN_WIDTH) / width, (5 * period) / binLength));
    const columns = [];
    for (let first = 0; first < binCount; first += size) {
      const part = bins.subarray(first, first + size);
      columns.push({ first, count: part.length, level: part.reduce((a, b) => a + b) / size });
    }
    return columns;
  }

  paintAxis(width, height) {
    const rough = this.seconds / Math.max(width / 90, 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    for (let tick = 0; tick * step < this.seconds; tick++) {
      const x = ((tick * step) / this.seconds) * width;
      this.context.fillRect(x, height - Timeline.AXIS_HEIGHT, 1, 4);
      this.context.fillText(`${Number((tick * step).toPrecision(6))} s`, x + 3, height - 2);
    }
  }

  paint() {
    const { canvas, context, model } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    const use = (variable) => (context.fillStyle = getComputedStyle(canvas).getPropertyValue(variable));
    const scale = width / model.binCount;
    const floor = height - Timeline.AXIS_HEIGHT;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "10px system-ui, sans-serif";

    const peak = Math.max(...this.columns(this.activity, width).map(({ level }) => level)) || 1;
    for (const [variable, bins] of Object.entries({ "--activity": this.activity, "--match": this.matches })) {
      use(variable);
      for (const { first, count, level } of this.columns(bins, width)) {
        const [left, right] = [first, first + count].map((bin) => Math.round(bin * scale));
        context.fillRect(left, floor, right - left, -Math.ceil((level / peak) * (floor - Timeline.MARK_HEIGHT - 2)));
      }
    }
    use("--collection");
    this.collections.forEach(
      (has, bin) => has && context.fillRect(Math.floor(bin * scale), 0, 2, Timeline.MARK_HEIGHT),
    );
    use("--faint");
    this.paintAxis(width, height);

    const [left, right] = this.drag ?? model.stretch?.map((bin) => bin * scale) ?? [];
    if (left === undefined) return;
    use("--accent");
    for (const x of [left, right]) context.fillRect(x - 1, 0, 2, floor);
    context.globalAlpha = 0.2;
    context.fillRect(left, 0, right - left, floor);
  }
}
