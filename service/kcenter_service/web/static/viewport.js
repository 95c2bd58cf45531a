// The part of the plane on show: all that is drawn, without following its every tremor.

const ROOM = 1.1;
const EMPTIEST = 0.7;

function extent(traces, axis) {
  const values = traces.flatMap((trace) => trace[axis]).filter((value) => value !== null);
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

const width = ([low, high]) => high - low;

function widened([low, high], least) {
  const half = Math.max(ROOM * (high - low), least) / 2;
  return [(low + high) / 2 - half, (low + high) / 2 + half];
}

/** A range for x and one for y. */
export function viewportOf(traces, earlier) {
  const drawn = traces.filter(({ name }) => name !== "grid");
  const needed = [extent(drawn, "x"), extent(drawn, "y")];
  const holds = ([low, high], axis) => low <= needed[axis][0] && needed[axis][1] <= high;
  const snug = (range, axis) => width(needed[axis]) >= EMPTIEST * width(range);
  if (earlier?.every(holds) && earlier.some(snug)) return earlier;
  const least = Math.max(...needed.map(width)) / 10 || 2;
  return needed.map((range) => widened(range, least));
}
