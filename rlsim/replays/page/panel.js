// One learner: its board, its curve and the list of what the latest step changed.

const LONGEST_LIST = 100;
const LONGEST_TOLD_PATH = 8;

// The learner's table after `taken` steps, and the old values of what the last of them changed.
function tableAfter(learner, taken) {
  const values = [...learner.first];
  const before = new Map();
  for (let step = 0; step < taken; step++) {
    const [entries, updated] = learner.changes[step];
    entries.forEach((entry, i) => {
      if (step === taken - 1) before.set(entry, values[entry]);
      values[entry] = updated[i];
    });
  }
  return [values, before];
}

function stepOf(stream, index) {
  const [step, episode, state, action, reward, next, nextAction, rho, ending] = stream.steps[index];
  return { step, episode, state, action, reward, next, nextAction, rho, ending };
}

// The states of the episode so far, and whether its last step led to none.
function pathAfter(stream, taken) {
  if (!taken) return [[stepOf(stream, 0).state], false];
  const { episode, next } = stepOf(stream, taken - 1);
  const path = next === null ? [] : [next];
  for (let i = taken - 1; i >= 0 && stepOf(stream, i).episode === episode; i--) {
    path.push(stepOf(stream, i).state);
  }
  return [path.reverse(), next === null];
}

function story(stream, taken) {
  const { labels, actions } = stream.board;
  const t = stepOf(stream, Math.max(taken - 1, 0));
  const bold = (text) => element("b", "", text);
  const when = (text) =>
    element("span", "when", `${text} ${count(t.step)}, episode ${count(t.episode)}:`);
  if (!taken) return [when("Before step"), " in ", bold(labels[t.state]), "."];
  const words = [when("Step"), " from ", bold(labels[t.state])];
  if (actions) words.push(", action ", bold(actions[t.action]));
  words.push(", reward ", bold(number(t.reward, 6)));
  if (t.next !== null) words.push(", to ", bold(labels[t.next]));
  if (t.nextAction !== null) words.push(", next action ", bold(actions[t.nextAction]));
  if (replay.offPolicy) words.push(", ρ = ", bold(number(t.rho, 4)));
  words.push(". ", t.ending ? element("mark", "", `The episode ${t.ending}.`) : "");
  return words;
}

class Panel {
  constructor(learner, scale, range) {
    this.learner = learner;
    this.stream = replay.streams[learner.stream];
    this.board = new Board(this.stream.board, scale, learner.unsupported);
    const curve = this.stream.at.map((taken) => learner.curve[taken]);
    this.cursor = drawing("path", { class: "cursor" });
    const line = drawing("path", { class: "values", d: polyline(curve, ...range) });
    for (const name of ["story", "path", "error", "diverged", "waiting", "metrics"]) {
      this[name] = element(name === "story" || name === "path" ? "p" : "span", name);
    }
    this.story.hidden = replay.streams.length === 1;
    this.path.hidden = this.board.shape !== "table";
    [this.summary, this.list] = [element("caption", ""), element("tbody", "")];
    const heads = ["entry", "before", "after", "change"].map((name) => element("th", "", name));
    const table = element(
      "table",
      "",
      this.summary,
      element("thead", "", element("tr", "", ...heads)),
      this.list,
    );
    const quantity = this.stream.board.truth ? "RMS error " : "Total change at this step ";
    const scaled = element("div", "scaled", axis(...range), chart("curve", line, this.cursor));
    const title = element("h2", "", learner.label, " ", this.diverged, " ", this.waiting);
    this.node = element(
      "section",
      "learner",
      element("div", "table-of-values", title, this.story, this.board.node, this.path),
      element(
        "div",
        "details",
        element(
          "figure",
          "",
          element("figcaption", "", quantity, this.error),
          scaled,
          this.metrics,
        ),
        element("div", "changes", table),
      ),
    );
  }

  show(frame) {
    const { stream, learner, board } = this;
    const taken = stream.at[frame];
    const [values, before] = tableAfter(learner, taken);
    const [path, hasLeft] = pathAfter(stream, taken);
    board.showValues(values, before);
    board.showPath(path, hasLeft);
    const told = path.slice(-LONGEST_TOLD_PATH).map((state) => board.labels[state]);
    this.path.textContent = `Path: ${path.length > told.length ? "… → " : ""}${told.join(" → ")}`;
    this.story.replaceChildren(...story(stream, taken));
    this.error.textContent = number(learner.curve[taken], 4);
    placeCursor(this.cursor, frame, stream.at.length);
    this.waiting.textContent =
      frame && taken === stream.at[frame - 1] ? "waits for the others" : "";
    this.showChanges(values, before);
    this.showCheckpoint(stepOf(stream, 0).step - 1 + taken);
  }

  showChanges(values, before) {
    const size = ([entry, old]) => Math.abs(values[entry] - old) || Infinity;
    const largest = [...before].sort((a, b) => size(b) - size(a)).slice(0, LONGEST_LIST);
    const rows = largest.map(([entry, old]) => {
      const texts = [this.board.name(entry), number(old, 5), number(values[entry], 5)];
      return element(
        "tr",
        "",
        ...[...texts, change(old, values[entry], (size) => number(size, 4))].map((text) =>
          element("td", "", text),
        ),
      );
    });
    this.list.replaceChildren(...rows);
    const said =
      ["Nothing changed", "1 entry changed"][before.size] ??
      `${count(before.size)} entries changed`;
    const more = before.size > rows.length ? `; the largest ${rows.length}` : "";
    this.summary.textContent = said + more;
  }

  showCheckpoint(step) {
    const latest = this.learner.checkpoints.findLast((checkpoint) => checkpoint.step <= step);
    const said = (latest?.metrics ?? []).map(
      ([name, value]) => `${name} ${typeof value === "number" ? number(value, 4) : value}`,
    );
    this.metrics.textContent = said.length
      ? `${replay.checkpoint} step ${count(latest.step)}: ${said.join(", ")}`
      : "";
    this.diverged.textContent = latest?.diverged ? "diverged" : "";
  }
}
