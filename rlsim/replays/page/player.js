// Builds the panels, and moves them all from frame to frame.

const byId = (id) => document.getElementById(id);
const lastFrame = replay.streams[0].at.length - 1;
const { board: firstBoard } = replay.streams[0];
let frame = 0;
let timer = null;

// The shading's range: from the truth, if known, so that a diverging learner cannot wash it out.
function valueScale() {
  const tables = replay.learners.flatMap((learner) => {
    const { lacking, truth } = replay.streams[learner.stream].board;
    const aim = truth ?? tableAfter(learner, learner.changes.length).values;
    return [learner.first, aim].flatMap((table) => table.filter((_, entry) => !lacking[entry]));
  });
  return extent(tables);
}

// For the same reason, a curve that grows far past every first error gets an axis of its own.
function curveRange(learner) {
  const limit = 10 * Math.max(...replay.learners.map((each) => each.curve[0])) || Infinity;
  const isUsual = (each) => each.curve.every((error) => error <= limit);
  const alike = isUsual(learner) ? replay.learners.filter(isUsual) : [learner];
  return extent(alike.flatMap((each) => each.curve));
}

const scale = valueScale();
const panels = replay.learners.map((learner) => new Panel(learner, scale, curveRange(learner)));
const main = document.querySelector("main");
main.style.setProperty("--room", `${firstBoard.room}rem`);
main.append(...panels.map((each) => each.parts.node));
const exact = firstBoard.truth ? new Board(firstBoard, scale) : null;
if (exact) {
  exact.showValues(firstBoard.truth);
  const title = element("h2", "", replay.truthTitle);
  main.append(element("section", "exact", element("div", "table-of-values", title, exact.node)));
}
const scrollers = document.querySelectorAll(".scroller");

// The frames at which an episode ends. Controllers that start episodes together end them together.
const endsAt = (at) =>
  replay.streams.map((s) => s.at[at] > 0 && stepOf(s, s.at[at] - 1).ending !== null);
const frames = [...Array(lastFrame + 1).keys()];
const ends = frames.filter((at) => endsAt(at)[replay.byEpisode ? "every" : "some"](Boolean));

function show(wanted) {
  frame = Math.max(0, Math.min(lastFrame, wanted));
  byId("scrubber").value = frame;
  const tables = panels.map((each) => each.tableAt(frame));
  const [, largest] = extent([0, ...tables.flatMap((table) => table.sizes)]);
  panels.forEach((each, i) => each.show(frame, tables[i], largest));
  if (replay.streams.length === 1) {
    byId("story").replaceChildren(...sentence(replay.streams[0], frame));
    exact?.showPath(...pathAfter(replay.streams[0], frame));
  }
  scrollers.forEach(fadeEdges);
}

function setPlaying(isPlaying) {
  clearInterval(timer);
  timer = isPlaying ? setInterval(advance, 1000 / byId("speed").value) : null;
  byId("play").textContent = isPlaying ? "pause" : "play";
}

function advance() {
  show(frame + 1);
  if (frame === lastFrame) setPlaying(false);
}

function go(wanted) {
  setPlaying(false);
  show(wanted);
}

const commands = {
  back: () => go(frame - 1),
  forward: () => go(frame + 1),
  "last-end": () => go(ends.findLast((end) => end < frame) ?? 0),
  "next-end": () => go(ends.find((end) => end > frame) ?? lastFrame),
  play: () => {
    if (frame === lastFrame) show(0);
    setPlaying(timer === null);
  },
};
const keys = {
  ArrowLeft: commands.back,
  ArrowRight: commands.forward,
  PageUp: commands.back, // what a presenter's remote sends
  PageDown: commands.forward,
  "Shift+ArrowLeft": commands["last-end"],
  "Shift+ArrowRight": commands["next-end"],
  Home: () => go(0),
  End: () => go(lastFrame),
  " ": commands.play,
};

for (const [id, command] of Object.entries(commands)) byId(id).addEventListener("click", command);
byId("scrubber").max = lastFrame;
byId("scrubber").addEventListener("input", (event) => go(Number(event.target.value)));
byId("speed").addEventListener("change", () => setPlaying(timer !== null));
for (const each of scrollers) each.addEventListener("scroll", () => fadeEdges(each));
addEventListener("resize", () => show(frame));
addEventListener("keydown", (event) => {
  const command = keys[(event.shiftKey ? "Shift+" : "") + event.key];
  if (!command || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  command();
});
// Some browsers would also press the focused button when Space comes up.
addEventListener("keyup", (event) => event.key === " " && event.preventDefault());

document.title = `Replay of ${replay.title}`;
byId("title").textContent = replay.title;
byId("facts").textContent = replay.facts;
byId("highest").hidden = !firstBoard.ofPairs;
byId("story").hidden = replay.streams.length > 1;
byId("unsupported").hidden = replay.learners.every((learner) => !learner.unsupported.length);
show(0);
