// The profile's numbers: the tree of stacks, the boxes of both graphs, and totals by method. Nothing here draws.
/* exported Model */
"use strict";

class Model {
  constructor(data) {
    Object.assign(this, { awaiting: [], endpoints: [], endpointSamples: [] }, data);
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
    this.mergeMarkedFrames();
    this.chooseEndpoint(0);
  }

  // A method is one frame, whether it awaits, is inlined or neither. Only its nodes remember which they were.
  mergeMarkedFrames() {
    this.isAwaiting = this.isInlined = [];
    if (this.awaiting.length === 0 && !this.inlined.includes(1)) return;
    const frameByName = new Map(this.names.map((name, frame) => [name, frame]));
    this.isAwaiting = Uint8Array.from(this.frames, (frame) => this.awaiting[frame]);
    this.isInlined = Uint8Array.from(this.frames, (frame) => this.inlined[frame]);
    this.frames = this.frames.map((frame) => frame && frameByName.get(this.names[frame]));
  }

  // The weight of each of `endpoints` in the only or the later profile.
  endpointWeights() {
    const weights = this.endpoints.map(() => 0);
    const list = this.endpointSamples[0] ?? [];
    for (let i = 0; i < list.length; i += 3) weights[list[i]] += list[i + 2];
    return weights;
  }

  // Leaves the samples of one of `endpoints`, or for 0 all. Shares stay those of the whole profile.
  chooseEndpoint(endpoint) {
    // Index 0 is the only or the later profile, and 1 the earlier one, scaled.
    this.selves = this.sides.map(({ factor, nodesAndWeights: list }, side) => {
      const self = new Float64Array(this.nodeCount);
      const samples = this.endpointSamples[side];
      for (let i = 0; !endpoint && i < list.length; i += 2) self[list[i]] = list[i + 1] * factor;
      for (let i = 0; endpoint && i < samples.length; i += 3) {
        if (samples[i] === endpoint) self[samples[i + 1]] += samples[i + 2] * factor;
      }
      return self;
    });
    this.totals = this.selves.map((self) => {
      const total = self.slice();
      for (let node = this.nodeCount - 1; node > 0; node--) total[this.parents[node]] += total[node];
      return total;
    });
  }

  isHidden(node) {
    return this.hidesPlumbing && this.plumbing[this.frames[node]] === 1;
  }

  // The node itself or its nearest caller that is shown; 0 if there is none.
  shown(node) {
    while (this.isHidden(node)) node = this.parents[node];
    return node;
  }

  // A box stands for some nodes. Its children are found when it is first wide enough to be drawn.
  rootBox(isInverted) {
    const box = { frame: 0, depth: 0, parent: null, values: this.totals.map((total) => total[0]), members: [] };
    if (!isInverted) box.members.push(0);
    // In the inverted graph a member is a leaf, whose weight it carries, and the next node on the way to the root.
    for (let node = 1; isInverted && node < this.nodeCount; node++) {
      if (this.selves[0][node] > 0 || (this.isComparison && this.selves[1][node] > 0)) box.members.push(node, node);
    }
    return box;
  }

  children(box, isInverted) {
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
      if (node) join(node, this.selves, members[i]).push(members[i], this.parents[node]);
    }
    while (!isInverted && members.length > 0) {
      for (let node = this.firstChildren[members.pop()]; node; node = this.siblings[node]) {
        (this.isHidden(node) ? members : join(node, this.totals, node)).push(node);
      }
    }
    box.members = null;
    const byName = (a, b) => (this.names[a.frame] < this.names[b.frame] ? -1 : 1);
    const byWeight = (a, b) => b.values[0] - a.values[0] || byName(a, b);
    box.children = [...byFrame.values()].sort(isInverted ? byWeight : byName);
    return box.children;
  }

  // Which frames match, and the weight of the stacks that have one. Text that is no regular expression, or that some
  // name contains as it stands, is taken literally: names are full of brackets and dots.
  search(text) {
    const lower = text.toLowerCase();
    let frames = this.names.map((name) => text !== "" && name.toLowerCase().includes(lower));
    if (text !== "" && !frames.includes(true)) {
      try {
        const pattern = new RegExp(text, "i");
        frames = this.names.map((name) => pattern.test(name));
      } catch {
        // It stays a literal search.
      }
    }
    frames[0] = false;
    const isUnderMatch = new Uint8Array(this.nodeCount);
    let weight = 0;
    for (let node = 1; text !== "" && node < this.nodeCount; node++) {
      isUnderMatch[node] = isUnderMatch[this.parents[node]] || (frames[this.frames[node]] && !this.isHidden(node));
      if (isUnderMatch[node]) weight += this.selves[0][node];
    }
    return { frames, weight };
  }

  // A method that recurs in a stack counts once for it.
  methods() {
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
        if (this.selves[side][node] > 0) rows[this.frames[this.shown(node)]].self[side] += this.selves[side][node];
        if (isCounted) rows[this.frames[node]].total[side] += this.totals[side][node];
      }
    }
    return rows.filter((row) => row.total.some((value) => value > 0));
  }

  // As exhibit_is_noise() does it.
  isNoise([after, before]) {
    let variance = after * this.sides[1].grain + before * this.sides[0].grain;
    if (this.hasEqualTotals && this.total > 0) variance *= Math.max(0, 1 - (before + after) / 2 / this.total);
    return Math.abs(after - before) < 0.5 + 3 * Math.sqrt(variance);
  }

  formatWeight(weight) {
    if (!this.unit) return Math.round(weight).toLocaleString("en-US");
    const [step, ...units] = this.unit === "B" ? [1024, "B", "KB", "MB", "GB", "TB"] : [1000, "ns", "us", "ms", "s"];
    let unit = 0;
    for (; Math.abs(weight) >= 1000 && unit + 1 < units.length; unit++) weight /= step;
    return `${weight.toFixed(unit > 0 ? 1 : 0)} ${units[unit]}`;
  }

  formatShare(weight) {
    return `${((100 * weight) / (this.total || 1)).toFixed(1)}%`;
  }

  formatChange(values) {
    const change = values[0] - values[1];
    const size = this.unit ? this.formatWeight(change) : this.formatShare(change);
    return `${this.isNoise(values) ? "~" : ""}${change > 0 ? "+" : ""}${size}`;
  }
}
