// Looks up the recording, after a stream has `taken` so many of its steps.

function stepOf(stream, index) {
  const values = stream.steps[index];
  return Object.fromEntries(replay.stepFields.map((name, i) => [name, values[i]]));
}

// The learner's table, and the old values of the entries that its latest step changed.
function tableAfter(learner, taken) {
  const values = [...learner.first];
  const before = new Map();
  learner.changes.slice(0, taken).forEach(([entries, updated], step) => {
    entries.forEach((entry, i) => {
      if (step === taken - 1) before.set(entry, values[entry]);
      values[entry] = updated[i];
    });
  });
  return { values, before };
}

// The states of the episode so far, and whether its last step led to none.
function pathAfter(stream, taken) {
  if (!taken) return [[stepOf(stream, 0).state], false];
  const { episode, next_state } = stepOf(stream, taken - 1);
  const path = next_state === null ? [] : [next_state];
  for (let i = taken - 1; i >= 0 && path.length <= LONGEST_PATH; i--) {
    const earlier = stepOf(stream, i);
    if (earlier.episode !== episode) break;
    path.push(earlier.state);
  }
  return [path.reverse(), next_state === null];
}

// The latest step, as the nodes of a sentence.
function sentence(stream, taken) {
  const { labels, actions } = stream.board;
  const t = stepOf(stream, Math.max(taken - 1, 0));
  const bold = (text) => element("b", "", text);
  const when = `${taken ? "Step" : "Before step"} ${count(t.step)}, episode ${count(t.episode)}:`;
  const words = [element("span", "when", when), taken ? " from " : " in ", bold(labels[t.state])];
  if (!taken) return [...words, "."];
  if (actions?.length > 1) words.push(", action ", bold(actions[t.action]));
  words.push(", reward ", bold(whole(t.reward)));
  if (t.next_state !== null) words.push(", to ", bold(labels[t.next_state]));
  if (t.caveat) words.push(` (${t.caveat})`);
  if (t.next_action !== null) words.push(", next action ", bold(actions[t.next_action]));
  if (t.next_action !== null && t.ending) words.push(" (not taken)");
  if (replay.offPolicy) words.push(", ρ = ", bold(number(t.rho, 4)));
  return [...words, ". ", t.ending ? element("mark", "", `The episode ${t.ending}.`) : ""];
}
