// One learner: its board, its curve and the list of what the latest step changed.

const LONGEST_LIST = 100;
const LONGEST_TOLD_PATH = 8;
const LETTERS_IN_A_LINE = 32; // the metrics get all the room that they will need, so nothing jumps

class Panel {
  constructor(learner, scale, range) {
    const stream = replay.streams[learner.stream];
    const board = new Board(stream.board, scale, learner.unsupported);
    const parts = fromTemplate("learner");
    Object.assign(this, { learner, stream, board, parts });
    parts.name.textContent = learner.label;
    parts.quantity.textContent = board.truth ? "RMS error" : "Total change at this step";
    parts.story.hidden = replay.streams.length === 1;
    parts.story.after(board.node);
    parts.path.hidden = board.shape !== "table";
    const letters = extent(learner.checkpoints.map((each) => report(each).length))[1];
    parts.metrics.hidden = learner.checkpoints.every((each) => !each.metrics.length);
    parts.metrics.style.height = `${1.25 * Math.ceil(letters / LETTERS_IN_A_LINE)}em`;
    const curve = stream.at.map((taken, frame) =>
      this.waitsAt(frame) && !board.truth ? NaN : learner.curve[taken],
    );
    plot(parts.values, curve, range);
    labelAxis(parts.axis, range);
  }

  waitsAt(frame) {
    return this.stream.at[frame] === this.stream.at[frame - 1];
  }

  // The table, and the entries that have just changed, from the largest change down.
  tableAt(frame) {
    const { values, before } = tableAfter(this.learner, this.stream.at[frame]);
    const size = (entry) => Math.abs(values[entry] - before.get(entry)) || Infinity;
    const changed = [...before.keys()].sort((a, b) => size(b) - size(a));
    return { values, before, changed, sizes: changed.map(size) };
  }

  show(frame, table, largest) {
    const { stream, learner, board, parts } = this;
    const taken = stream.at[frame];
    const [path, hasLeft] = pathAfter(stream, taken);
    const told = path.slice(-LONGEST_TOLD_PATH).map((state) => board.labels[state]);
    parts.path.textContent = `Path: ${path.length > told.length ? "… → " : ""}${told.join(" → ")}`;
    parts.story.replaceChildren(...sentence(stream, taken));
    parts.error.textContent = number(learner.curve[taken], 4);
    parts.waiting.hidden = !this.waitsAt(frame);
    placeCursor(parts.cursor, frame, stream.at.length);
    this.showChanges(table);
    this.showCheckpoint(stepOf(stream, 0).step - 1 + taken);
    board.showValues(table.values, table.before, largest);
    board.showPath(path, hasLeft);
    board.revealEntry(table.changed[0]);
  }

  showChanges({ values, before, changed }) {
    const rows = changed.slice(0, LONGEST_LIST).map((entry) => {
      const pair = [before.get(entry), values[entry]];
      const spelt = pair.map((value) => number(value, digitsToTell(...pair)));
      const texts = [this.board.name(entry), ...spelt, change(...pair, (size) => number(size, 4))];
      return element("tr", "", ...texts.map((text) => element("td", "", text)));
    });
    this.parts.list.replaceChildren(...rows);
    const what = ["Nothing", "1 entry"][changed.length] ?? `${count(changed.length)} entries`;
    const more = changed.length > rows.length ? `; the largest ${rows.length}` : "";
    this.parts.summary.textContent = `${what} changed${more}`;
  }

  showCheckpoint(step) {
    const latest = this.learner.checkpoints.findLast((checkpoint) => checkpoint.step <= step);
    this.parts.metrics.textContent = latest ? report(latest) : "";
    this.parts.diverged.hidden = !latest?.diverged;
    this.parts.diverged.textContent = latest?.diverged
      ? `diverged, as of step ${count(latest.step)}`
      : "";
  }
}

function report({ step, metrics }) {
  const spell = (value) => (typeof value === "number" ? number(value, 4) : value);
  const said = metrics.map(([name, value]) => `${name}\u00a0${spell(value)}`).join(", ");
  return said && `${replay.checkpoint} step ${count(step)}: ${said}`;
}
