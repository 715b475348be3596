// Boxes that scroll, and the headings that are pinned at their sides.

// The pixels that pinned headings take at each side of a box. A scroll bar counts at the bottom.
function pinned(scroller) {
  const size = (side, length) => scroller.querySelector(`.pin-${side}`)?.[length] ?? 0;
  const bar = scroller.offsetHeight - scroller.clientHeight;
  return {
    left: size("left", "offsetWidth"),
    top: size("top", "offsetHeight"),
    bottom: size("bottom", "offsetHeight") + bar,
  };
}

// As scrollIntoView, which would move the whole page too. It leaves the target clear of the fades.
function reveal(scroller, target) {
  const [view, box] = [scroller, target].map((node) => node.getBoundingClientRect());
  const pins = pinned(scroller);
  const beyond = (start, end) =>
    Math.min(0, box[start] - 40 - view[start] - pins[start]) ||
    Math.max(0, box[end] + 40 - view[end] + (pins[end] ?? 0));
  scroller.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

// How much is in sight of a column that has partly passed an edge at `x`. Its minus signs go first.
function cutWidth(scroller, x) {
  const columns = scroller.querySelectorAll(scroller.closest(".table") ? ".entry" : ".cell");
  for (const column of columns) {
    const { left, right } = column.getBoundingClientRect();
    if (right > x) return left < x - 2 ? right - x : 0;
  }
  return 0;
}

// Fades each edge past which there is more, so that a number cut short does not pass for whole.
function fadeEdges(scroller) {
  const { scrollLeft: left, scrollTop: top } = scroller;
  const right = scroller.scrollWidth - scroller.clientWidth - left;
  const bottom = scroller.scrollHeight - scroller.clientHeight - top;
  const pins = pinned(scroller);
  const cut = cutWidth(scroller, scroller.getBoundingClientRect().left + pins.left);
  scroller.style.setProperty("--cut", `${cut}px`);
  for (const [side, pixels] of Object.entries(pins)) {
    scroller.style.setProperty(`--pinned-${side}`, `${pixels}px`);
  }
  for (const [side, hidden] of Object.entries({ right, top, bottom })) {
    scroller.style.setProperty(`--${side}`, hidden > 2 ? 1 : 0);
  }
}
