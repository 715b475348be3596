// Builds the panels, and moves them all from frame to frame.

const byId = (id) => document.getElementById(id);
const lastFrame = replay.streams[0].at.length - 1;
const { board: firstBoard } = replay.streams[0];
let frame = 0;
let timer = null;

const panels = replay.learners.map((learner) => new Panel(learner));
const main = document.querySelector("main");
main.style.setProperty("--room", `${firstBoard.room}rem`);
main.append(...panels.map((each) => each.parts.node));
const exact = firstBoard.truth ? new Board(firstBoard) : null;
if (exact) {
  exact.showValues(firstBoard.truth);
  const title = element("hgroup", "caption", element("h2", "", replay.truthTitle));
  main.append(element("section", "exact", element("div", "table-of-values", title, exact.node)));
}
const scrollers = document.querySelectorAll(".scroller");

// The frames at which an episode ends. Controllers that start episodes together end them together.
const endsAt = (at) =>
  replay.streams.map((s) => s.at[at] > 0 && s.steps[s.at[at] - 1].ending !== null);
const frames = [...Array(lastFrame + 1).keys()];
const ends = frames.filter((at) => endsAt(at)[replay.byEpisode ? "every" : "some"](Boolean));

function show(wanted) {
  frame = Math.max(0, Math.min(lastFrame, wanted));
  byId("scrubber").value = frame;
  const tables = panels.map((each) => each.tableAt(frame));
  const largest = Math.max(...tables.map((table) => table.sizes.find(Number.isFinite) ?? 0));
  panels.forEach((each, i) => each.show(frame, tables[i], largest));
  if (replay.streams.length === 1) {
    const [stream] = replay.streams;
    byId("story").replaceChildren(...sentence(stream, frame));
    exact?.showGraph(firstBoard.truth, new Map(), holding(stream.valueAxes, frame));
    // Only the latest move, since a trail of arrows on the truth would pass for its policy.
    const { states, hasLeft } = pathAfter(stream, frame);
    exact?.showPath({ states: states.slice(hasLeft ? -1 : -2), hasLeft });
  }
  scrollers.forEach(fadeEdges);
  if (timer === null) speak();
  keepInAddress(frame);
}

// A screen reader could not keep up with playback, so it hears where that stops.
function speak() {
  const said = [byId("story").textContent, ...panels.map((each) => each.spoken)];
  byId("spoken").textContent = said.join(" ").trim();
}

// Boards that stand side by side start level, however many lines their captions take.
function levelCaptions() {
  const captions = [...document.querySelectorAll(".caption")];
  for (const caption of captions) caption.style.minHeight = "";
  const boxes = captions.map((caption) => caption.getBoundingClientRect());
  captions.forEach((caption, i) => {
    const beside = boxes.filter((box) => box.top === boxes[i].top);
    caption.style.minHeight = `${Math.max(...beside.map((box) => box.height))}px`;
  });
}

function setPlaying(isPlaying) {
  clearInterval(timer);
  timer = isPlaying ? setInterval(advance, 1000 / byId("speed").value) : null;
  byId("play").textContent = isPlaying ? "pause" : "play";
  if (!isPlaying) speak();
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
addEventListener("resize", () => {
  levelCaptions();
  show(frame);
});
addEventListener("hashchange", () => go(frameInAddress()));
addEventListener("keydown", (event) => {
  const command = keys[(event.shiftKey ? "Shift+" : "") + event.key];
  if (!command || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === " " && event.target.matches("button, select")) return; // it presses them
  event.preventDefault();
  command();
});

document.title = `Replay of ${replay.title}`;
byId("title").textContent = replay.title;
byId("facts").textContent = replay.facts;
byId("highest").hidden = !firstBoard.ofPairs;
byId("others").hidden = panels.length === 1;
byId("cut").hidden = !replay.streams.some((stream) => stream.opensMidEpisode);
byId("story").hidden = replay.streams.length > 1;
byId("unsupported").hidden = replay.learners.every((learner) => !learner.unsupported.length);
levelCaptions();
show(frameInAddress());
