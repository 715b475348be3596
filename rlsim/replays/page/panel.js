// One learner: its board, its curve and the list of what the latest step changed.

const LONGEST_LIST = 100;
const LONGEST_TOLD_PATH = 8;
const LETTERS_IN_A_LINE = 32; // the metrics get all the room that they will need, so nothing jumps

class Panel {
  constructor(learner) {
    const { stream } = learner;
    const { curveAxis } = stream.question;
    const rivals = learnersOf(stream.question);
    const board = new Board(stream, learner.unsupported);
    const parts = fromTemplate("learner");
    Object.assign(this, { learner, stream, board, parts });
    parts.name.textContent = learner.label;
    learner.settings.forEach((text, i, all) => {
      parts.settings.append(element("span", "setting", i < all.length - 1 ? `${text},` : text), " ");
    });
    parts.warning.hidden = rivals.every((each) => !each.alarms.length);
    parts.quantity.textContent = board.truth ? "RMS error" : "Total change at this step";
    parts.kind.textContent = curveAxis.isLog ? "(logarithmic axis)" : "";
    parts.story.hidden = hasOnePath;
    parts.story.after(board.node);
    parts.path.hidden = board.shape !== "table";
    const letters = learner.checkpoints.reduce((n, each) => Math.max(n, report(each).length), 0);
    parts.metrics.hidden = learner.checkpoints.every((each) => !each.metrics.length);
    parts.metrics.style.height = `${1.25 * Math.ceil(letters / LETTERS_IN_A_LINE)}em`;
    const others = rivals.filter((each) => each !== learner);
    plot(parts.others, others.map(curveByFrame), curveAxis);
    plot(parts.values, [curveByFrame(learner)], curveAxis);
    labelAxis(parts.axis, curveAxis);
  }

  // The table, and the entries that have just changed, from the largest change down.
  tableAt(frame) {
    const { values, before } = tableAfter(this.learner, this.stream.at[frame]);
    if (waitsAt(this.stream, frame)) before.clear();
    const size = (entry) => Math.abs(values[entry] - before.get(entry)) || Infinity;
    const changed = [...before.keys()].sort((a, b) => size(b) - size(a));
    return { values, before, changed, sizes: changed.map(size) };
  }

  show(frame, table, largest) {
    const { stream, learner, board, parts } = this;
    const [taken, waits] = [stream.at[frame], waitsAt(stream, frame)];
    const path = pathAfter(stream, taken);
    const told = path.states.slice(-LONGEST_TOLD_PATH).map((state) => board.labels[state]);
    if (path.isCut || path.states.length > told.length) told.unshift("…");
    parts.path.textContent = `Path: ${told.join(" → ")}`;
    parts.story.replaceChildren(...sentence(stream, taken));
    parts.error.textContent = waits && !board.truth ? "–" : number(learner.curve[taken], 4);
    parts.alarm.textContent = holding(learner.alarms, taken)[0] ?? "";
    placeCursor(parts.cursor, frame, stream.at.length);
    this.showChanges(table);
    if (waits) parts.summary.textContent = "Waits for the others";
    this.showCheckpoint(stream.steps[0].step - 1 + taken);
    board.showValues(table.values, table.before, largest);
    board.showGraph(table.values, table.before, holding(stream.valueAxes, taken));
    board.showPath(path);
    board.revealEntry(table.changed[0]);
  }

  // What the panel shows now, for a screen reader.
  get spoken() {
    const { name, story, summary, alarm } = this.parts;
    const own = story.hidden ? "" : `${story.textContent.trim()} `;
    const warning = alarm.textContent && `; ${alarm.textContent}`;
    return `${name.textContent}: ${own}${summary.textContent}${warning}.`;
  }

  showChanges({ values, before, changed }) {
    const rows = changed.slice(0, LONGEST_LIST).map((entry) => {
      const pair = [before.get(entry), values[entry]];
      const spelt = pair.map((value) => number(value, digitsToTell(...pair)));
      const texts = [this.board.name(entry), ...spelt, change(...pair, (size) => number(size, 4))];
      return element("tr", "", ...texts.map((text) => element("td", "", text)));
    });
    this.parts.list.replaceChildren(...rows);
    this.parts.changes.scrollTop = 0;
    const what = ["Nothing", "1 entry"][changed.length] ?? `${count(changed.length)} entries`;
    const more = changed.length > rows.length ? `; the largest ${rows.length}` : "";
    this.parts.summary.textContent = `${what} changed${more}`;
  }

  showCheckpoint(step) {
    const latest = this.learner.checkpoints.findLast((checkpoint) => checkpoint.step <= step);
    this.parts.metrics.textContent = latest ? report(latest) : "";
  }
}

const waitsAt = (stream, frame) => stream.at[frame] === stream.at[frame - 1];

// An error stands while its learner waits. A step's total change has a gap there.
function curveByFrame({ stream, curve }) {
  return stream.at.map((taken, frame) =>
    waitsAt(stream, frame) && !stream.board.truth ? NaN : curve[taken],
  );
}

function report({ step, metrics }) {
  const spell = (value) => (typeof value === "number" ? number(value, 4) : value);
  const said = metrics.map(([name, value]) => `${name}\u00a0${spell(value)}`).join(", ");
  return said && `${replay.checkpoint} step ${count(step)}: ${said}`;
}
