// Elements and numbers. Strings enter the page only as text nodes, so a label is never markup.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function drawing(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A chart whose x and y both run from 0 to 1000, stretched to fill its box.
function chart(className, ...children) {
  const box = { class: className, viewBox: "0 0 1000 1000", preserveAspectRatio: "none" };
  return drawing("svg", box, ...children);
}

function axis(low, high) {
  return element(
    "div",
    "axis",
    ...[high, low].map((value) => element("span", "", number(value, 3))),
  );
}

// A line through `values`, which breaks at one that is not finite.
function polyline(values, low, high) {
  const point = (value, i) => {
    const y = (high / 2 - value / 2) / (high / 2 - low / 2); // halves, which cannot overflow
    const pen = Number.isFinite(values[i - 1]) ? "L" : "M";
    return `${pen}${(1000 * i) / Math.max(values.length - 1, 1)},${1000 * y}`;
  };
  return values.map((value, i) => (Number.isFinite(value) ? point(value, i) : "")).join("");
}

// An upright line at one of a chart's points, or none if `index` is negative.
function placeCursor(cursor, index, points) {
  cursor.setAttribute("d", index < 0 ? "" : `M${(1000 * index) / Math.max(points - 1, 1)},0V1000`);
}

// The least and the greatest of the finite numbers.
function extent(numbers) {
  const finite = numbers.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
  const high = finite.reduce((a, b) => Math.max(a, b), low);
  return [low, high > low ? high : low + Math.max(1, Math.abs(low))];
}

function number(value, digits) {
  const size = Math.abs(value);
  let text;
  if (!Number.isFinite(value)) text = String(value).replace("Infinity", "∞");
  else if (size && (size < 10 ** (1 - digits) || size >= 10 ** (digits + 2))) {
    text = value
      .toExponential(digits > 3 ? digits - 2 : Math.min(digits - 1, 1))
      .replace(/\.?0*e\+?/, "e");
  } else
    text = String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
  return text.replaceAll("-", "−");
}

// Short enough for a cell, among values that reach `farthest` from 0, or else alone.
function brief(value, farthest = 0) {
  const size = Math.abs(value);
  if (!size || size >= 0.1 || Number.isNaN(size)) return number(value, 3);
  if (size >= 0.0005 && (farthest >= 0.1 || size >= 0.01))
    return number(Number(value.toFixed(3)), 4);
  if (farthest < 0.1) return number(value, farthest ? 2 : 1);
  return size < 1e-12 * farthest ? "0" : "≈0";
}

function change(before, after, spell) {
  const size = after - before;
  return Number.isNaN(size) ? "?" : (size > 0 ? "▲" : "▼") + spell(Math.abs(size));
}

const count = (whole) => whole.toLocaleString("en");
