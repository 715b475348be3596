// Builds the panels, and moves them all from frame to frame.

const byId = (id) => document.getElementById(id);
const [firstStream] = replay.streams;
const lastFrame = firstStream.at.length - 1;
let frame = 0;
let timer = null;

const questions = replay.questions.map((question) => new Question(question));
document.querySelector("main").append(...questions.map((each) => each.parts.node));
const scrollers = document.querySelectorAll(".scroller");

// The frames at which an episode ends. Controllers that start episodes together end them together.
const endsAt = (at) =>
  replay.streams.map((s) => s.at[at] > 0 && s.steps[s.at[at] - 1].ending !== null);
const frames = [...Array(lastFrame + 1).keys()];
const ends = frames.filter((at) => endsAt(at)[replay.byEpisode ? "every" : "some"](Boolean));

function show(wanted) {
  frame = Math.max(0, Math.min(lastFrame, wanted));
  byId("scrubber").value = frame;
  for (const each of questions) each.show(frame);
  if (hasOnePath) byId("story").replaceChildren(...sentence(firstStream, frame));
  scrollers.forEach(fadeEdges);
  if (timer === null) speak();
  keepInAddress(frame);
}

// A screen reader could not keep up with playback, so it hears where that stops.
function speak() {
  const said = [byId("story").textContent, ...questions.map((each) => each.spoken)];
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
byId("highest").hidden = !firstStream.board.ofPairs;
byId("others").hidden = questions[0].panels.length === 1;
byId("apart").hidden = hasOneQuestion;
byId("cut").hidden = !replay.streams.some((stream) => stream.opensMidEpisode);
byId("story").hidden = !hasOnePath;
byId("unsupported").hidden = replay.learners.every((learner) => !learner.unsupported.length);
levelCaptions();
show(frameInAddress());
