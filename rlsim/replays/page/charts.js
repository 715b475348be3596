// Charts. Their x and y both run from 0 to 1000, and are stretched to fill their box.

const across = (index, points) => (1000 * index) / Math.max(points - 1, 1);

// How far down an axis a value lies, from 0 to 1.
function depth(value, { low, high, isLog }) {
  const placed = isLog ? (x) => Math.log10(Math.max(x, low)) : (x) => x / 2; // halves cannot overflow
  return (placed(high) - placed(value)) / (placed(high) - placed(low));
}

// Lines that each break at a value that is not finite, or else a dot at each value.
function plot(path, lines, axis, asDots = false) {
  const piece = (value, i, values) => {
    if (!Number.isFinite(value)) return "";
    const down = Math.max(-1000, Math.min(depth(value, axis), 1000)); // browsers drop far points
    const point = `${across(i, values.length)},${1000 * down}`;
    return asDots || !Number.isFinite(values[i - 1]) ? `M${point}h0` : `L${point}`;
  };
  path.setAttribute("d", lines.flatMap((values) => values.map(piece)).join(""));
}

// An arrowhead at the edge of a chart for each value that lies beyond it.
function markBeyond(path, values, { low, high }) {
  const head = (value, i) => {
    if (!(value > high || value < low)) return "";
    const [tip, back] = value > high ? [0, 130] : [1000, -130];
    return `M${across(i, values.length) - 14},${tip + back}l14,${-back}l14,${back}`;
  };
  path.setAttribute("d", values.map(head).join(""));
}

// An upright line at one of a chart's points, or none if `index` is negative.
function placeCursor(path, index, points) {
  path.setAttribute("d", index < 0 ? "" : `M${across(index, points)},0V1000`);
}

function labelAxis(node, { low, high, hasLower }) {
  let digits = 3;
  while (digits < 12 && number(high, digits) === number(low, digits)) digits++;
  const ends = [number(high, digits), (hasLower ? "≤" : "") + number(low, digits)];
  node.replaceChildren(...ends.map((text) => element("span", "", text)));
}
