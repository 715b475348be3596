// Looks up the recording, after a stream has `taken` so many of its steps.

for (const stream of replay.streams) {
  const named = (values) => replay.stepFields.map((name, i) => [name, values[i]]);
  stream.steps = stream.steps.map((values) => Object.fromEntries(named(values)));
  stream.question = replay.questions[stream.question];
}
for (const learner of replay.learners) learner.stream = replay.streams[learner.stream];

// Each controller has a path of its own. Questions share one, and differ in its steps' numbers.
const hasOnePath = replay.streams.length === replay.questions.length;
const hasOneQuestion = replay.questions.length === 1;
const learnersOf = (question) => replay.learners.filter((each) => each.stream.question === question);

// Of rows that each start with the count from which they hold: the rest of the one that holds now.
const holding = (rows, taken) => rows.findLast(([from]) => from <= taken)?.slice(1) ?? [];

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

// The `states` of the episode so far. If `hasLeft`, its last step led to none.
function pathAfter({ steps, opensMidEpisode }, taken) {
  const { episode, next_state } = steps[Math.max(taken - 1, 0)];
  const isCut = opensMidEpisode && episode === steps[0].episode;
  if (!taken) return { states: [steps[0].state], hasLeft: false, isCut };
  const own = steps.slice(0, taken).filter((step) => step.episode === episode);
  const states = own.map((step) => step.state);
  if (next_state !== null) states.push(next_state);
  return { states, hasLeft: next_state === null, isCut };
}

const bold = (text) => element("b", "", text);

// What a step's question makes of it, beside its reward.
const weightsOf = (t, { discountVaries, offPolicy }) => [
  ...(discountVaries ? [", γ = ", bold(whole(t.discount))] : []),
  ...(offPolicy ? [", ρ = ", bold(number(t.rho, 4))] : []),
];

// The latest step, as the nodes of a sentence. Several questions each tell their own numbers.
function sentence(stream, taken) {
  const { labels, actions } = stream.board;
  const t = stream.steps[Math.max(taken - 1, 0)];
  const step = `${count(t.step)} of ${count(stream.steps.at(-1).step)}`;
  const when = `${taken ? "Step" : "Before step"} ${step}, episode ${count(t.episode)}:`;
  const words = [element("span", "when", when), taken ? " from " : " in ", bold(labels[t.state])];
  if (!taken) return [...words, "."];
  if (actions?.length > 1) words.push(", action ", bold(actions[t.action]));
  if (hasOneQuestion) words.push(", reward ", bold(whole(t.reward)));
  if (t.next_state !== null) words.push(", to ", bold(labels[t.next_state]));
  if (t.caveat) words.push(` (${t.caveat})`);
  if (t.next_action !== null) words.push(", next action ", bold(actions[t.next_action]));
  if (t.next_action !== null && t.ending) words.push(" (not taken)");
  if (hasOneQuestion) words.push(...weightsOf(t, stream.question));
  return [...words, ". ", t.ending ? element("mark", "", `The episode ${t.ending}.`) : ""];
}
