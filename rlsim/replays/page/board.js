// One table of values, laid out as a grid, a line or rows, with the agent's path marked on it.

class Board {
  cells = new Map(); // by state
  entries = new Map();
  marked = [];

  constructor({ board, question }, unsupported = []) {
    Object.assign(this, board, { shades: question.shades, unsupported: new Set(unsupported) });
    const blocks = this.blocks.length ? this.blocks : [{ cells: [] }]; // a long line has no cells
    const made = blocks.map((block) => this.makeBlock(block));
    this.node = element("div", "board", ...made.map((parts) => parts.node));
    this.node.classList.add(this.shape, ...this.looks);
    this.graph = this.hasGraph ? made[0] : null;
    this.graph?.profile.style.setProperty("--states", this.order.length);
  }

  get hasGraph() {
    return this.shape === "line" && !this.ofPairs;
  }

  entriesOf(state) {
    return Array.from({ length: this.width }, (_, action) => state * this.width + action);
  }

  name(entry) {
    const state = this.labels[Math.floor(entry / this.width)];
    const name = this.ofPairs ? `${state}, ${this.actions[entry % this.width]}` : state;
    return this.lacking[entry] ? `${name} (not in use)` : name;
  }

  makeBlock({ title, columns, cells, down, across }) {
    const parts = fromTemplate("block");
    const heading = (text, pin = "") => element("div", `heading ${pin}`, text);
    const body = parts.cells;
    parts.title.textContent = title ?? "";
    parts.axis.hidden = parts.profile.hidden = !this.hasGraph;
    body.classList.toggle("headed", Boolean(down));
    columns ??= this.shape === "line" ? cells.length : this.width;
    body.style.setProperty("--columns", columns);
    if (this.shape === "table" && this.ofPairs) {
      const names = this.actions.map((action) => heading(action));
      body.append(element("div", "cell pin-top", heading("", "pin-left"), ...names));
    }
    cells.forEach((state, i) => {
      const [row, column] = [Math.floor(i / columns), i % columns];
      if (down && column === 0) body.append(heading(down[row], "pin-left"));
      if (state === null) body.append(element("div", "cell unused"));
      else body.append(this.makeCell(state, !down, { row, column, scroller: parts.scroller }));
    });
    if (across) {
      const names = across.map((text) => heading(text, "pin-bottom"));
      body.append(heading("", "pin-left pin-bottom corner"), ...names);
    }
    return parts;
  }

  makeCell(state, isLabelled, place) {
    const label = element("span", "label", isLabelled ? this.labels[state] : "");
    label.classList.toggle("pin-left", this.shape === "table");
    const arrow = element("span", "arrow");
    const cell = element("div", "cell unused", label, arrow);
    for (const entry of this.entriesOf(state)) {
      const node = cell.appendChild(element("span", "entry"));
      const action = this.ofPairs ? this.actions[entry % this.width] : "";
      if (this.looks.includes("compass")) node.style.gridArea = action;
      if (this.lacking[entry]) continue;
      const [was, now, moved] = ["was", "now", "moved"].map((kind) => element("span", kind));
      node.append(element("span", "action", action), was, now, moved);
      node.dataset.entry = this.name(entry);
      now.classList.toggle("unsupported", this.unsupported.has(entry));
      cell.classList.remove("unused");
      this.entries.set(entry, { node, was, now, moved, scroller: place.scroller });
    }
    this.cells.set(state, { node: cell, label, arrow, ...place });
    return cell;
  }

  // `before` maps each entry that has just changed to its old value. A change of `largest` is lit most.
  showValues(values, before = new Map(), largest = 1) {
    const farthest = Math.max(...this.shades.map(Math.abs));
    const hasRoom = this.shape === "table" && !this.ofPairs;
    const fitted = this.looks.includes("compass") ? narrow : String;
    const spell = (value) => (hasRoom ? number(value, 5) : fitted(brief(value, farthest >= 0.1)));
    for (const [entry, shown] of this.entries) {
      const [value, old, isLit] = [values[entry], before.get(entry), before.has(entry)];
      if (!isLit && !shown.isLit && Object.is(shown.value, value)) continue;
      Object.assign(shown, { value, isLit });
      const share = isLit ? Math.sqrt(Math.abs(value - old) / largest) : Math.abs(value) / farthest;
      shown.node.classList.toggle("lit", isLit);
      shown.node.classList.toggle("negative", value < 0);
      shown.node.style.setProperty("--share", Math.min(1, share) || 0);
      shown.node.title = `${this.name(entry)}: ${number(value, 12)}`;
      shown.now.textContent = spell(value);
      shown.was.textContent = isLit ? spell(old) : "";
      shown.moved.textContent = isLit ? change(old, value, briefSize) : "";
    }
    if (this.ofPairs) this.markHighest(values);
  }

  // In each state whose actions differ. Exact values that tie can differ in their last digits.
  markHighest(values) {
    for (const state of this.cells.keys()) {
      const own = this.entriesOf(state).filter((entry) => this.entries.has(entry));
      const top = Math.max(...own.map((entry) => values[entry]));
      const isTop = (entry) => values[entry] >= top - 1e-12 * Math.abs(top);
      for (const entry of own) {
        this.entries.get(entry).now.classList.toggle("best", isTop(entry) && !own.every(isTop));
      }
    }
  }

  showGraph(values, before, [low, high]) {
    if (!this.graph) return;
    const along = (valueOf) => this.order.map((s) => (this.lacking[s] ? NaN : valueOf(s)));
    const now = along((state) => values[state]);
    const exact = along((state) => this.truth?.[state]);
    const changed = along((state) => (before.has(state) ? values[state] : NaN));
    const axis = { low, high };
    plot(this.graph.values, [now], axis);
    plot(this.graph.truth, [exact], axis);
    plot(this.graph.dots, [changed], axis, true);
    markBeyond(this.graph.beyond, now, axis);
    labelAxis(this.graph.axis, axis);
  }

  // The marks keep to the cells' edges and corners, so that none lies on a number.
  showPath({ states, hasLeft }) {
    for (const { node } of this.marked) node.classList.remove("here", "left", "visited", "passed");
    const cells = states.map((state) => this.cells.get(state));
    const [here, last] = hasLeft ? [undefined, cells.at(-1)] : [cells.at(-1), cells.at(-2)];
    const trail = this.shape === "grid" ? cells : [last, here];
    const wentOnTo = new Map(trail.map((cell, i) => [cell, trail[i + 1]])); // the latest counts
    wentOnTo.delete(undefined);
    this.marked = [...wentOnTo.keys()];
    for (const [cell, next] of wentOnTo) {
      cell.node.classList.add("visited");
      if (next?.scroller === cell.scroller && this.shape !== "table") pointArrow(cell, next);
    }
    last?.node.classList.add("left");
    here?.node.classList.add("here");
    if (this.graph) {
      placeCursor(this.graph.cursor, this.order.indexOf(states.at(-1)), this.order.length);
    }
    // A jump may leave room for only one of the two, and the graph's cursor is on the second.
    for (const cell of this.graph ? [last, here] : [here, last]) {
      if (cell) reveal(cell.scroller, this.shape === "table" ? cell.label : cell.node);
    }
  }

  // What changed matters more than where the agent is, if both cannot be in sight. On a line the
  // agent does, since its cell and the graph's cursor are read together.
  revealEntry(entry) {
    const shown = this.entries.get(entry);
    if (shown && !this.graph) reveal(shown.scroller, shown.node);
  }
}

function pointArrow(from, to) {
  const angle = Math.atan2(to.row - from.row, to.column - from.column);
  from.arrow.style.rotate = `${angle}rad`;
  from.node.classList.add("passed");
}
