// One table of values, laid out as a grid, a line or rows, with the agent's path over it.

const LONGEST_PATH = 200;

class Board {
  cells = new Map(); // by state
  entries = new Map();
  marked = [];

  // `scale` is the usual range of the values.
  constructor(layout, scale, unsupported = []) {
    Object.assign(this, layout, { scale, unsupported: new Set(unsupported) });
    this.parts = fromTemplate("board");
    this.node = this.parts.node;
    this.node.classList.add(this.shape, ...this.looks);
    this.parts.sheet.prepend(...this.blocks.map((block) => this.makeBlock(block)));
    this.parts.profile.hidden = this.shape !== "line" || this.ofPairs;
    this.parts.profile.style.setProperty("--states", this.order?.length);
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
    const heading = (text) => element("div", "heading", text);
    const body = element("div", down ? "cells headed" : "cells");
    body.style.setProperty("--columns", columns ?? this.width);
    if (this.shape === "table" && this.ofPairs) {
      body.append(element("div", "cell names", heading(""), ...this.actions.map(heading)));
    }
    cells.forEach((state, i) => {
      if (down && i % columns === 0) body.append(heading(down[i / columns]));
      body.append(state === null ? element("div", "cell unused") : this.makeCell(state, !down));
    });
    if (across) body.append(heading(""), ...across.map(heading));
    return element("div", "block", title ? heading(title) : "", body);
  }

  makeCell(state, isLabelled) {
    const label = element("span", "label", isLabelled ? this.labels[state] : "");
    const cell = element("div", "cell unused", label);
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
      this.entries.set(entry, { node, was, now, moved });
    }
    this.cells.set(state, cell);
    return cell;
  }

  // `before` maps each entry that has just changed to its old value. A change of `largest` is lit most.
  showValues(values, before = new Map(), largest = 1) {
    const farthest = Math.max(...this.scale.map(Math.abs));
    const hasRoom = this.shape === "table" && !this.ofPairs;
    const spell = (value) => (hasRoom ? number(value, 5) : brief(value, farthest >= 0.1));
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
    if (this.ofPairs) this.underlineHighest(values);
    else if (this.shape === "line") this.showProfile(values, before);
  }

  // In each state whose actions differ. Exact values that tie can differ in their last digits.
  underlineHighest(values) {
    for (const state of this.cells.keys()) {
      const own = this.entriesOf(state).filter((entry) => this.entries.has(entry));
      const top = Math.max(...own.map((entry) => values[entry]));
      const isTop = (entry) => values[entry] >= top - 1e-12 * Math.abs(top);
      for (const entry of own) {
        this.entries.get(entry).now.classList.toggle("best", isTop(entry) && !own.every(isTop));
      }
    }
  }

  showProfile(values, before) {
    const along = (valueOf) => this.order.map((s) => (this.lacking[s] ? NaN : valueOf(s)));
    const now = along((state) => values[state]);
    const exact = along((state) => this.truth?.[state]);
    const changed = along((state) => (before.has(state) ? values[state] : NaN));
    const range = extent([...this.scale, ...now]);
    plot(this.parts.values, now, range);
    plot(this.parts.truth, exact, range);
    plot(this.parts.dots, changed, range, true);
    labelAxis(this.parts.axis, range);
  }

  // `path` holds the states of the episode so far. If `hasLeft`, the agent went on to no state.
  showPath(path, hasLeft) {
    const { cursor, sheet, trail, arrow, scroller } = this.parts;
    const cells = path.slice(-LONGEST_PATH).map((state) => this.cells.get(state));
    const [here, last] = hasLeft ? [undefined, cells.at(-1)] : [cells.at(-1), cells.at(-2)];
    for (const cell of this.marked) cell?.classList.remove("here", "left");
    this.marked = [here, last];
    last?.classList.add("left");
    here?.classList.add("here");
    if (this.order) placeCursor(cursor, this.order.indexOf(path.at(-1)), this.order.length);
    if (this.shape === "grid") {
      const centres = cells.filter(Boolean).map((cell) => centreOf(cell, sheet));
      trail.setAttribute("points", centres.join(" "));
    }
    const hasMoved = here && last && here !== last && this.shape !== "table";
    arrow.setAttribute("transform", hasMoved ? arrival(last, here, sheet) : "scale(0)");
    for (const cell of [here, last])
      if (cell) reveal(scroller, this.shape === "table" ? cell.firstChild : cell);
  }

  // What changed matters more than where the agent is, if both cannot be in sight.
  revealEntry(entry) {
    if (this.entries.has(entry)) reveal(this.parts.scroller, this.entries.get(entry).node);
  }
}

function centreOf(cell, sheet) {
  const [box, origin] = [cell, sheet].map((node) => node.getBoundingClientRect());
  return [box.x - origin.x + box.width / 2, box.y - origin.y + box.height / 2];
}

// Puts an arrow on the edge by which a move enters a cell, to one side of the cell's numbers.
function arrival(from, to, sheet) {
  const [[x0, y0], [x1, y1]] = [from, to].map((cell) => centreOf(cell, sheet));
  const [dx, dy] = [(x1 - x0) / to.offsetWidth, (y1 - y0) / to.offsetHeight];
  const [right, down] =
    Math.abs(dx) > Math.abs(dy) ? [-Math.sign(dx), -0.6] : [0.75, -Math.sign(dy)];
  const place = [x1 + (right * to.offsetWidth) / 2, y1 + (down * to.offsetHeight) / 2];
  const angle = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  return `translate(${place}) rotate(${angle}) scale(${rem / 16})`;
}
