// Numbers as text.

const count = (whole) => whole.toLocaleString("en");

// To so many significant digits, or as a whole number where that is hardly longer.
function number(value, digits) {
  const size = Math.abs(value);
  let text = String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
  if (size && (size < 10 ** (1 - digits) || size >= 10 ** (digits + 2))) {
    text = value.toExponential(Math.max(digits - 2, 1)).replace(/\.?0*e\+?/, "e");
  }
  return text.replace("Infinity", "∞").replaceAll("-", "−");
}

// In full if it is short, as a price is.
function whole(value) {
  const text = number(value, 12);
  return text.length <= 12 ? text : number(value, 6);
}

// Short enough for a cell. Among `large` values, one that would not fit is as good as 0.
function brief(value, large) {
  const size = Math.abs(value);
  if (!(size > 0 && size < 0.1)) return number(value, 3);
  if (size >= (large ? 0.001 : 0.01)) return number(Number(value.toFixed(3)), 4);
  return large ? "≈0" : number(value, 2);
}

// Two numbers stand side by side in a compass, where a sixth character would widen the cell.
const narrow = (text) => (text.length > 5 ? text.replace("−0.", "−.") : text);

// The size of a change, which a cell never rounds away.
const briefSize = (size) =>
  size < 0.001 ? size.toExponential(0).replace("-", "−") : brief(size, true);

// Enough significant digits to tell two values apart, within reason.
function digitsToTell(before, after) {
  const needed = Math.log10(Math.abs(after) / Math.abs(after - before)) + 2;
  return Math.min(12, Math.max(5, Math.floor(needed) || 0));
}

function change(before, after, spell) {
  const size = after - before;
  return Number.isNaN(size) ? "?" : (size > 0 ? "▲" : "▼") + spell(Math.abs(size));
}
