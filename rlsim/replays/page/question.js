// One question: a panel for each learner, and the truth. With none asked, it has no heading.

class Question {
  constructor(question) {
    const panels = learnersOf(question).map((learner) => new Panel(learner));
    const { stream } = panels[0];
    const exact = stream.board.truth ? new Board(stream) : null;
    const parts = fromTemplate("question");
    Object.assign(this, { panels, stream, exact, parts });
    parts.asked.hidden = !question.label;
    parts.name.textContent = question.label;
    parts.facts.textContent = question.facts;
    parts.numbers.hidden = hasOneQuestion;
    parts.panels.append(...panels.map((each) => each.parts.node));
    if (exact) {
      exact.showValues(exact.truth);
      const title = element("hgroup", "caption", element("h2", "", replay.truthTitle));
      const table = element("div", "table-of-values", title, exact.node);
      parts.panels.append(element("section", "exact", table));
    }
    parts.node.style.setProperty("--room", `${stream.board.room}rem`);
    parts.node.style.setProperty("--panels", parts.panels.children.length);
  }

  show(frame) {
    const { panels, stream, exact, parts } = this;
    const tables = panels.map((each) => each.tableAt(frame));
    const largest = Math.max(...tables.map((table) => table.sizes.find(Number.isFinite) ?? 0));
    panels.forEach((each, i) => each.show(frame, tables[i], largest));
    if (!hasOnePath) return;
    const t = stream.steps[frame - 1];
    const numbers = t ? ["Reward ", bold(whole(t.reward)), ...weightsOf(t, stream.question), "."] : [];
    parts.numbers.replaceChildren(...numbers);
    exact?.showGraph(exact.truth, new Map(), holding(stream.valueAxes, frame));
    // Only the latest move, since a trail of arrows on the truth would pass for its policy.
    const { states, hasLeft } = pathAfter(stream, frame);
    exact?.showPath({ states: states.slice(hasLeft ? -1 : -2), hasLeft });
  }

  // What it shows now, for a screen reader.
  get spoken() {
    const { name, numbers } = this.parts;
    const own = numbers.hidden ? [] : [`For ${name.textContent}:`, numbers.textContent];
    return [...own, ...this.panels.map((each) => each.spoken)].join(" ");
  }
}
