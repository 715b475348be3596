// One table of values, laid out as a grid, a line or rows, with the agent's path over it.

const COMPASS = ["up", "left", "right", "down"];
const LONGEST_PATH = 200;

class Board {
  // `scale` is the usual range of the values.
  constructor(board, scale, unsupported = []) {
    Object.assign(this, board, { scale, cells: new Map(), entries: new Map(), marked: [] });
    this.unsupported = new Set(unsupported);
    this.width = board.ofPairs ? board.actions.length : 1;
    this.isCompass = board.ofPairs && board.actions.every((name) => COMPASS.includes(name));
    this.isCompass &&= board.shape !== "table";
    const isSmall = board.blocks.every((block) => block.cells.length <= 36);
    this.isRoomy = !board.ofPairs && (board.shape !== "grid" || isSmall);
    this.trail = drawing("svg", { class: "trail" });
    this.sheet = element(
      "div",
      "sheet",
      ...board.blocks.map((block) => this.block(block)),
      this.trail,
    );
    const kinds = [board.shape, board.ofPairs ? "pairs" : "single"];
    kinds.push(this.isCompass ? "compass" : "", this.isRoomy ? "roomy" : "");
    this.scroller = element("div", "scroller", this.sheet);
    this.profile = board.shape === "line" && !board.ofPairs ? element("div", "profile scaled") : "";
    this.node = element("div", `board ${kinds.join(" ")}`, this.profile, this.scroller);
  }

  // The room that it would like, in rem.
  get room() {
    const cell = this.isCompass ? 4.1 : this.ofPairs ? 5.4 : this.isRoomy ? 3.6 : 2.9;
    if (this.shape === "table") return 9 + 3.6 * this.width;
    if (this.shape === "line")
      return this.blocks.length ? (this.ofPairs ? cell : 2.9) * this.order.length : 24;
    return cell * this.blocks[0].columns + (this.blocks[0].down ? 2 : 0);
  }

  entriesOf(state) {
    return Array.from({ length: this.width }, (_, action) => state * this.width + action);
  }

  name(entry) {
    const state = this.labels[Math.floor(entry / this.width)];
    return this.ofPairs ? `${state}, ${this.actions[entry % this.width]}` : state;
  }

  block({ title, columns, cells, down, across }) {
    const heading = (text) => element("div", "heading", text);
    const body = element("div", down ? "cells headed" : "cells");
    body.style.setProperty("--columns", columns ?? this.width);
    if (this.shape === "table" && this.ofPairs) {
      body.append(element("div", "cell names", heading(""), ...this.actions.map(heading)));
    }
    cells.forEach((state, i) => {
      if (down && i % columns === 0) body.append(heading(down[i / columns]));
      body.append(state === null ? element("div", "cell ended") : this.cell(state, !down));
    });
    if (across) body.append(heading(""), ...across.map(heading));
    return element("div", "block", title ? heading(title) : "", body);
  }

  cell(state, isLabelled) {
    const cell = element(
      "div",
      "cell ended",
      element("span", "label", isLabelled ? this.labels[state] : ""),
    );
    for (const entry of this.entriesOf(state)) {
      const node = element("span", "entry");
      const action = this.ofPairs ? this.actions[entry % this.width] : "";
      if (this.isCompass) node.style.gridArea = action;
      cell.append(node);
      if (this.lacking[entry]) continue;
      const [was, now, moved] = ["was", "now", "moved"].map((kind) => element("span", kind));
      node.append(element("span", "action", action), was, now, moved);
      node.dataset.entry = this.name(entry);
      now.classList.toggle("unsupported", this.unsupported.has(entry));
      cell.classList.remove("ended");
      this.entries.set(entry, { node, was, now, moved });
    }
    this.cells.set(state, cell);
    return cell;
  }

  // `before` maps each entry that has just changed to its old value.
  showValues(values, before = new Map()) {
    const farthest = Math.max(...this.scale.map(Math.abs));
    const sizes = [...before].map(([entry, old]) => Math.abs(values[entry] - old));
    const largest = extent([0, ...sizes])[1];
    for (const [entry, shown] of this.entries) {
      const [value, old] = [values[entry], before.get(entry)];
      if (Object.is(shown.value, value) && Object.is(shown.old, old) && old === undefined) continue;
      Object.assign(shown, { value, old });
      const isLit = old !== undefined;
      const share = isLit ? Math.sqrt(Math.abs(value - old) / largest) : Math.abs(value) / farthest;
      shown.node.classList.toggle("lit", isLit);
      shown.node.classList.toggle("negative", value < 0);
      shown.node.style.setProperty("--share", Math.min(1, share) || 0);
      shown.node.title = `${this.name(entry)}: ${number(value, 9)}`;
      shown.now.textContent = brief(value, farthest);
      shown.was.textContent = isLit ? brief(old, farthest) : "";
      shown.moved.textContent = isLit ? change(old, value, brief) : "";
    }
    if (this.ofPairs) this.underlineHighest(values);
    if (this.profile) this.drawProfile(values, before);
  }

  // In each state whose actions differ. Exact values that are equal can differ in their last digits.
  underlineHighest(values) {
    for (const state of this.cells.keys()) {
      const own = this.entriesOf(state).filter((entry) => this.entries.has(entry));
      const top = Math.max(...own.map((entry) => values[entry]));
      const best = own.filter((entry) => values[entry] >= top - 1e-12 * Math.abs(top));
      for (const entry of own) {
        this.entries
          .get(entry)
          .now.classList.toggle("best", best.length < own.length && best.includes(entry));
      }
    }
  }

  drawProfile(values, before) {
    const isLive = (state) => !this.lacking[state];
    const [low, high] = extent([...this.scale, ...values.filter((_, state) => isLive(state))]);
    const line = (kind, table, keeps) => {
      const kept = this.order.map((state) => (keeps(state) ? table[state] : NaN));
      const d = polyline(kept, low, high);
      return drawing("path", {
        class: kind,
        d: kind === "dots" ? d.replace(/[ML]([^ML]+)/g, "M$1h0") : d,
      });
    };
    this.cursor = drawing("path", { class: "cursor" });
    const lines = chart(
      "",
      this.truth ? line("truth", this.truth, isLive) : "",
      line("dots", values, (state) => before.has(state)),
      line("values", values, isLive),
      this.cursor,
    );
    this.profile.style.setProperty("--states", this.order.length);
    this.profile.replaceChildren(this.blocks.length ? "" : axis(low, high), lines);
  }

  // `path` holds the states of the episode so far. If `hasLeft`, the agent went on to no state.
  showPath(path, hasLeft) {
    const cells = path.slice(-LONGEST_PATH).map((state) => this.cells.get(state));
    const [here, last] = hasLeft ? [undefined, cells.at(-1)] : [cells.at(-1), cells.at(-2)];
    for (const cell of this.marked) cell?.classList.remove("here", "left");
    this.marked = [here, last];
    last?.classList.add("left");
    here?.classList.add("here");
    if (this.profile) placeCursor(this.cursor, this.order.indexOf(path.at(-1)), this.order.length);

    const origin = this.sheet.getBoundingClientRect();
    const centre = (cell) => {
      const box = cell.getBoundingClientRect();
      return [box.x - origin.x + box.width / 2, box.y - origin.y + box.height / 2];
    };
    const isDrawn = this.shape !== "table";
    const points = this.shape === "grid" ? cells.filter(Boolean).map(centre).join(" ") : "";
    this.trail.replaceChildren(drawing("polyline", { points }));
    if (isDrawn && here && last && here !== last)
      this.trail.append(arrow(centre(last), centre(here)));
    for (const cell of [here, last]) if (cell) reveal(this.scroller, cell);
  }
}

function arrow([x0, y0], [x1, y1]) {
  const angle = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  const transform = `translate(${(x0 + x1) / 2} ${(y0 + y1) / 2}) rotate(${angle})`;
  return drawing("g", { transform }, drawing("path", { class: "arrow", d: "M-4,-6L5,0L-4,6Z" }));
}

// As scrollIntoView, which would move the whole page too.
function reveal(scroller, cell) {
  const [view, box] = [scroller, cell].map((node) => node.getBoundingClientRect());
  const beyond = (start, end, margin) =>
    Math.min(0, box[start] - margin - view[start]) || Math.max(0, box[end] + margin - view[end]);
  scroller.scrollBy(beyond("left", "right", 24), beyond("top", "bottom", 32));
}
