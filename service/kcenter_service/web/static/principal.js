// Projects many dimensions onto the two along which the points spread most.

import { dot, mean, norm, plus, scaled, unit } from "./vectors.js";

const ROUNDS = 40;
// Other axes must show this much more of the spread before the picture turns to them.
const WORTH_TURNING = 1.1;

/** Scaled to a trace of 1, so that coordinates of any size are safe. */
function covariance(positions, middle) {
  const offsets = positions.map((position) => plus(position, middle, -1));
  const total = norm(offsets.map(norm)) || 1;
  const columns = middle.map((_, axis) => offsets.map((offset) => offset[axis] / total));
  return columns.map((a) => columns.map((b) => dot(a, b)));
}

const times = (matrix, vector) => matrix.map((row) => dot(row, vector));

const shareOf = (matrix, axes) => axes.reduce((sum, axis) => sum + dot(axis, times(matrix, axis)), 0);

/** Orthogonal iteration. The small shift keeps two axes when the points lie on one line. */
function leadingAxes(matrix, axes) {
  for (let round = 0; round < ROUNDS; round++) {
    const [first, second] = axes.map((axis) => unit(plus(times(matrix, axis), axis, 1e-3)));
    axes = [first, unit(plus(second, scaled(first, -dot(first, second))))];
  }
  return axes;
}

export function principalPlane(positions, earlier) {
  const middle = mean(positions);
  const matrix = covariance(positions, middle);
  const start = [1, 2].map((turn) => middle.map((_, axis) => Math.sin(turn * (axis + 1) ** 2)));
  const best = { middle, axes: leadingAxes(matrix, start) };
  const keep = earlier && WORTH_TURNING * shareOf(matrix, earlier.axes) > shareOf(matrix, best.axes);
  const { middle: origin, axes } = keep ? earlier : best;
  return {
    middle: origin,
    axes,
    share: shareOf(matrix, axes) || 1, // of a single point, nothing is lost
    project: (position) => axes.map((axis) => dot(axis, plus(position, origin, -1))),
  };
}
