// Elements and charts. Strings enter the page only as text nodes, so a label is never markup.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// A copy of a <template>, as `node`, with each of its parts under the name of its class.
function fromTemplate(id) {
  const node = document.getElementById(id).content.firstElementChild.cloneNode(true);
  const parts = [...node.querySelectorAll("[class]")].map((part) => [part.classList[0], part]);
  return { node, ...Object.fromEntries(parts) };
}

// A chart's x and y both run from 0 to 1000, and are stretched to fill its box.
const across = (index, points) => (1000 * index) / Math.max(points - 1, 1);

// A line through `values` that breaks at one that is not finite, or else a dot at each.
function plot(path, values, [low, high], asDots = false) {
  const pieces = values.map((value, i) => {
    if (!Number.isFinite(value)) return "";
    const y = (high / 2 - value / 2) / (high / 2 - low / 2); // halves, which cannot overflow
    const point = `${across(i, values.length)},${1000 * y}`;
    return asDots || !Number.isFinite(values[i - 1]) ? `M${point}h0` : `L${point}`;
  });
  path.setAttribute("d", pieces.join(""));
}

// An upright line at one of a chart's points, or none if `index` is negative.
function placeCursor(path, index, points) {
  path.setAttribute("d", index < 0 ? "" : `M${across(index, points)},0V1000`);
}

function labelAxis(axis, [low, high]) {
  axis.replaceChildren(...[high, low].map((value) => element("span", "", number(value, 3))));
}

// As scrollIntoView, which would move the whole page too.
function reveal(scroller, target) {
  const [view, box] = [scroller, target].map((node) => node.getBoundingClientRect());
  const beyond = (start, end) =>
    Math.min(0, box[start] - 40 - view[start]) || Math.max(0, box[end] + 40 - view[end]);
  scroller.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

// Fades each edge past which there is more, so that a number cut short does not pass for whole.
function fadeEdges(scroller) {
  const { scrollLeft: left, scrollTop: top } = scroller;
  const right = scroller.scrollWidth - scroller.clientWidth - left;
  const bottom = scroller.scrollHeight - scroller.clientHeight - top;
  for (const [side, hidden] of Object.entries({ left, right, top, bottom })) {
    scroller.style.setProperty(`--${side}`, hidden > 2 ? 1 : 0);
  }
}
