// The numbers of one kind of event in one kind of stacks: the tree, the boxes of both graphs, and totals by method.
// Nothing here draws. Wherever there is a value for each side, 0 is the only or the later profile, and 1 the earlier.
/* exported Model */
"use strict";

class Model {
  constructor(kind, stacks) {
    Object.assign(this, { awaiting: [], moments: null }, kind, stacks);
    this.nodeCount = this.frames.length;
    this.isComparison = this.sides.length === 2;
    this.hidesPlumbing = false;
    this.parents = new Uint32Array(this.nodeCount);
    this.firstChildren = new Uint32Array(this.nodeCount);
    this.siblings = new Uint32Array(this.nodeCount);
    for (let node = 1; node < this.nodeCount; node++) {
      const parent = node - this.parentDistances[node];
      this.parents[node] = parent;
      this.siblings[node] = this.firstChildren[parent];
      this.firstChildren[parent] = node;
    }
    this.frameByName = new Map(this.names.map((name, frame) => [frame ? name : null, frame]));
    this.mergeMarkedFrames();
  }

  // A method is one frame, whether it awaits, is inlined or neither. Only its nodes remember which they were.
  mergeMarkedFrames() {
    this.isAwaiting = this.isInlined = [];
    if (this.awaiting.length === 0 && !this.inlined.includes(1)) return;
    this.isAwaiting = Uint8Array.from(this.frames, (frame) => this.awaiting[frame]);
    this.isInlined = Uint8Array.from(this.frames, (frame) => this.inlined[frame]);
    this.frames = this.frames.map((frame) => frame && this.frameByName.get(this.names[frame]));
  }

  binAt(seconds) {
    return Math.round((seconds * 1e9) / this.binLength);
  }

  // Calls `take` with the node, the set of labels and the weight of each sample in the chosen stretch of time.
  eachSample(side, take) {
    const { samples, factor } = this.sides[side];
    for (let i = 3; !this.stretch && i < samples.length; i += 3)
      take(samples[i], samples[i + 1], samples[i + 2] * factor);
    if (!this.stretch) return;
    const [first, end] = this.stretch;
    this.eachMoment((node, set, weight, bin) => bin >= first && bin < end && take(node, set, weight));
  }

  eachMoment(take) {
    const [{ samples }, moments] = [this.sides[0], this.moments ?? []];
    for (let i = 3; i < moments.length; i += 3) {
      take(samples[3 * moments[i]], samples[3 * moments[i] + 1], moments[i + 2], moments[i + 1]);
    }
  }

  isChosen(side, set) {
    return this.conditions.every(([label, value]) => label.bySet[side][set] === value);
  }

  // Leaves the samples of one endpoint, one thread and one stretch of time, if given. Shares are of all in the stretch.
  narrow(choices) {
    const labels = ["endpoint", "thread"].filter((label) => choices[label]);
    const hasStretch = this.moments && (choices.from || choices.to);
    this.conditions = labels.map((label) => [this[label], this[label].values.indexOf(choices[label])]);
    this.conditions = this.conditions.filter(([, value]) => value >= 0);
    this.stretch = hasStretch ? [this.binAt(choices.from), choices.to ? this.binAt(choices.to) : this.binCount] : null;
    this.isNarrowed = this.conditions.length > 0;
    this.hidesPlumbing = choices.plumbing;
    this.whole = hasStretch ? 0 : this.total;
    const selves = this.sides.map((_, side) => {
      const self = new Float64Array(this.nodeCount);
      this.eachSample(side, (node, set, weight) => {
        if (hasStretch) this.whole += weight;
        if (!this.isNarrowed || this.isChosen(side, set)) self[node] += weight;
      });
      return self;
    });
    this.all = this.addUp(selves);
  }

  // The weight of each value of a label, in the only or the later profile.
  labelWeights(label) {
    const weights = this[label].values.map(() => 0);
    this.eachSample(0, (node, set, weight) => (weights[this[label].bySet[0][set]] += weight));
    return weights;
  }

  addUp(selves) {
    const totals = selves.map((self) => {
      const total = self.slice();
      for (let node = this.nodeCount - 1; node > 0; node--) total[this.parents[node]] += total[node];
      return total;
    });
    return { selves, totals };
  }

  isHidden(node) {
    return this.hidesPlumbing && this.plumbing[this.frames[node]] === 1;
  }

  // The node itself or its nearest caller that is shown; 0 if there is none.
  shown(node) {
    while (this.isHidden(node)) node = this.parents[node];
    return node;
  }

  // The weights of the stacks that begin with the frames of `fromRoot`, and end with those of `fromLeaf`.
  within(fromRoot, fromLeaf) {
    if (fromRoot.length + fromLeaf.length === 0) return this.all;
    const matched = new Int32Array(this.nodeCount); // how much of `fromRoot`; -1 if it has left that path
    for (let node = 1; node < this.nodeCount; node++) {
      const above = matched[this.parents[node]];
      if (above < 0 || above === fromRoot.length || this.isHidden(node)) matched[node] = above;
      else matched[node] = this.frames[node] === fromRoot[above] ? above + 1 : -1;
    }
    const endsSo = (node) =>
      fromLeaf.every((frame) => {
        const at = this.shown(node);
        node = this.parents[at];
        return this.frames[at] === frame;
      });
    const keep = (weight, node) => (weight > 0 && matched[node] === fromRoot.length && endsSo(node) ? weight : 0);
    return this.addUp(this.all.selves.map((self) => self.map(keep)));
  }

  pathTo(node) {
    const path = [];
    for (node = this.shown(node); node; node = this.shown(this.parents[node])) path.push(this.frames[node]);
    return path.reverse();
  }

  // The path of those names if there is one, and else the nearest to it: the widest box of the method that was zoomed.
  findPath(names, isFromLeaf) {
    const path = names
      .map((name) => this.frameByName.get(name))
      .filter((f) => !(this.hidesPlumbing && this.plumbing[f]));
    const exists = (frames) => (isFromLeaf ? this.within([], frames) : this.within(frames, [])).totals.some(([t]) => t);
    if (exists(path)) return path;
    if (isFromLeaf) return exists(path.slice(0, 1)) ? path.slice(0, 1) : [];
    const total = this.all.totals[0];
    let best = 0;
    for (let node = 1; node < this.nodeCount; node++) {
      if (this.frames[node] === path.at(-1) && total[node] > (best ? total[best] : 0)) best = node;
    }
    return this.pathTo(best);
  }

  // The path to the box of the app's own code that answers for most, or else to the hottest leaf.
  hottestPath() {
    const owners = new Uint32Array(this.nodeCount);
    const owned = new Float64Array(this.nodeCount);
    const self = this.all.selves[0];
    for (let node = 1; node < this.nodeCount; node++) {
      owners[node] = this.categories[this.frames[node]] === 0 ? node : owners[this.parents[node]];
      owned[owners[node] || node] += owners[node] ? self[node] : self[node] / 10;
    }
    return this.pathTo(owned.reduce((best, weight, node) => (weight > owned[best] ? node : best), 0));
  }

  // A box stands for some nodes. Its children are found when it is first wide enough to be drawn.
  rootBox(weights, isInverted) {
    const { selves, totals } = weights;
    const box = { frame: 0, depth: 0, parent: null, values: totals.map((total) => total[0]), members: [] };
    if (!isInverted) box.members.push(0);
    // In the inverted graph a member is a leaf, whose weight it carries, and the next node on the way to the root.
    for (let node = 1; isInverted && node < this.nodeCount; node++) {
      if (selves[0][node] > 0 || (this.isComparison && selves[1][node] > 0)) box.members.push(node, node);
    }
    return box;
  }

  children(box, { selves, totals }, isInverted) {
    if (box.children) return box.children;
    const byFrame = new Map();
    const join = (node, weights, index) => {
      const frame = this.frames[node];
      let child = byFrame.get(frame);
      if (!child) {
        const values = weights.map(() => 0);
        child = { frame, depth: box.depth + 1, parent: box, values, awaiting: 0, inlined: 0, members: [] };
        byFrame.set(frame, child);
      }
      for (let side = 0; side < weights.length; side++) child.values[side] += weights[side][index];
      if (this.isAwaiting[node]) child.awaiting += weights[0][index];
      if (this.isInlined[node]) child.inlined += weights[0][index];
      return child.members;
    };
    const members = box.members;
    for (let i = 0; isInverted && i < members.length; i += 2) {
      const node = this.shown(members[i + 1]);
      if (node) join(node, selves, members[i]).push(members[i], this.parents[node]);
    }
    while (!isInverted && members.length > 0) {
      for (let node = this.firstChildren[members.pop()]; node; node = this.siblings[node]) {
        (this.isHidden(node) ? members : join(node, totals, node)).push(node);
      }
    }
    box.members = null;
    const byName = (a, b) => (this.names[a.frame] < this.names[b.frame] ? -1 : 1);
    const byWeight = (a, b) => b.values[0] - a.values[0] || byName(a, b);
    box.children = [...byFrame.values()].sort(isInverted ? byWeight : byName);
    return box.children;
  }

  // For each node, whether its stack has one of those frames.
  markUnder(isWanted) {
    const isUnder = new Uint8Array(this.nodeCount);
    for (let node = 1; node < this.nodeCount; node++) {
      isUnder[node] = isUnder[this.parents[node]] || (isWanted[this.frames[node]] && !this.isHidden(node));
    }
    return isUnder;
  }

  // A row for each frame. A method that recurs in a stack counts once for it.
  methods(weights) {
    if (weights.methods) return weights.methods;
    const { selves, totals } = weights;
    const zeros = () => this.sides.map(() => 0);
    const rows = this.names.map((name, frame) => ({ name, frame, self: zeros(), total: zeros() }));
    const onPath = new Uint32Array(this.names.length);
    const nextChildren = this.firstChildren.slice();
    for (let node = 0; node || nextChildren[0];) {
      const child = nextChildren[node];
      if (!child) {
        onPath[this.frames[node]]--;
        node = this.parents[node];
        continue;
      }
      nextChildren[node] = this.siblings[child];
      node = child;
      const isCounted = onPath[this.frames[node]]++ === 0 && !this.isHidden(node);
      for (let side = 0; side < this.sides.length; side++) {
        if (selves[side][node] > 0) rows[this.frames[this.shown(node)]].self[side] += selves[side][node];
        if (isCounted) rows[this.frames[node]].total[side] += totals[side][node];
      }
    }
    return (weights.methods = rows);
  }

  // Rows for the callers and the callees of a method, in all its boxes. Where it recurs, they are those of its outermost
  // and of its innermost call, so that the callers add up to its total, and the callees with its self time too.
  neighbours(frame) {
    const callers = new Int32Array(this.nodeCount).fill(-1);
    const callees = new Int32Array(this.nodeCount).fill(-1);
    for (let node = 1; node < this.nodeCount; node++) {
      const [parent, own] = [this.parents[node], this.isHidden(node) ? -1 : this.frames[node]];
      callers[node] = callers[parent] < 0 && own === frame ? this.frames[this.shown(parent)] : callers[parent];
      callees[node] = own === frame || (own >= 0 && callees[parent] === frame) ? own : callees[parent];
    }
    return [callers, callees].map((frames) => {
      const rows = new Map();
      frames.forEach((other, node) => {
        if (other < 0 || other === frame) return;
        if (!rows.has(other))
          rows.set(other, { name: this.names[other], frame: other, total: this.sides.map(() => 0) });
        this.all.selves.forEach((self, side) => (rows.get(other).total[side] += self[node]));
      });
      return [...rows.values()];
    });
  }

  // As exhibit_is_noise() does it.
  isNoise([after, before]) {
    let variance = after * this.sides[1].grain + before * this.sides[0].grain;
    if (this.hasEqualTotals && this.total > 0) variance *= Math.max(0, 1 - (before + after) / 2 / this.total);
    return Math.abs(after - before) < 0.5 + 3 * Math.sqrt(variance);
  }

  // The same for a row's `self` or `total`. How much the runs differ is known only for a method as a whole.
  isNoiseOf(row, measure) {
    const isWhole = !this.isNarrowed && row === this.all.methods?.[row.frame];
    const margin = isWhole ? this.margins[2 * row.frame + Number(measure === "total")] : 0;
    return this.isNoise(row[measure]) || Math.abs(row[measure][0] - row[measure][1]) < margin;
  }

  // To one decimal, and a tie to the even one, as the text report rounds.
  static round(number) {
    return (Math.abs(number % 1) === 0.25 ? number - Math.sign(number) / 100 : number).toFixed(1);
  }

  formatWeight(weight) {
    if (!this.unit) return Math.round(weight).toLocaleString("en-US");
    const [step, ...units] = this.unit === "B" ? [1024, "B", "KB", "MB", "GB", "TB"] : [1000, "ns", "us", "ms", "s"];
    let unit = 0;
    for (weight *= this.amountOfOne; Math.abs(weight) >= 1000 && unit + 1 < units.length; unit++) weight /= step;
    return `${unit > 0 ? Model.round(weight) : weight.toFixed(0)} ${units[unit]}`;
  }

  formatShare(weight) {
    return `${Model.round((100 * weight) / (this.whole || 1))}%`;
  }

  // A comparison is of amounts where there are any, and else of shares.
  formatCompared(weight) {
    return this.unit ? this.formatWeight(weight) : this.formatShare(weight);
  }

  formatChange([after, before], isNoise) {
    return `${isNoise ? "~" : ""}${after > before ? "+" : ""}${this.formatCompared(after - before)}`;
  }
}
