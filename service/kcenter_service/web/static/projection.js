// Chooses how a stream's positions are laid on a plane.
//
// A projection has `project(position)`, and `slabs(ranges)`, which tells the service what part is on
// show. If a ball has a true shape in it, it has `outline(center, radius)`. A map has
// `metresPerUnit(xy)`. Each is made from the one before, so that it can hold still.
//
// A *slab* is a direction and the range along it that is on show; see http/window.py. Above 32
// dimensions the service sends *folded* positions, whose axes are added up with `signs`; see http/sample.py.

import { count } from "./format.js";
import { globe } from "./globe.js";
import { HIGHEST_LATITUDE, mercator } from "./mercator.js";
import { principalPlane } from "./principal.js";
import { dot, plus, spaced, unit } from "./vectors.js";

function polygon(center, radius, sides) {
  const corner = (angle) => plus(center, [Math.cos(angle), Math.sin(angle)], radius);
  return { lines: [spaced(0, 2 * Math.PI, sides).map(corner)], filled: true };
}

function plane({ metric, dimension }) {
  const slabs = ([xs, ys]) =>
    dimension === 1
      ? [[...xs, 1]]
      : [
          [...xs, 1, 0],
          [...ys, 0, 1],
        ];
  if (metric === "cosine") {
    const project = ([x, y = 0]) => unit([x, y]);
    const outline = (center, arc) => polygon(project(center), 2 * Math.sin(arc / 2), 90);
    return { project, outline, slabs, labelled: true, note: "Directions are drawn on the unit circle." };
  }
  const project = ([x, y = 0]) => [x, y];
  const sides = metric === "manhattan" ? 4 : 90;
  const outline = (center, radius) => polygon(project(center), radius, sides);
  const note = metric === "manhattan" ? "A Manhattan circle is a diamond." : "";
  return { project, outline, slabs, labelled: true, note };
}

/** The sample's positions come folded. Those from other routes are folded here in the same way. */
function foldedLike(length, signs, position) {
  if (position.length === length) return position;
  const folded = Array(length).fill(0);
  position.forEach((value, axis) => (folded[axis % length] += signs[axis] * value));
  return folded;
}

function flattened({ metric, dimension, signs }, positions, earlier) {
  const fold = (position) => foldedLike(positions[0].length, signs, position);
  const prepare = metric === "cosine" ? (position) => unit(fold(position)) : fold;
  const principal = principalPlane(positions.map(prepare), earlier);
  const share = `${signs ? "roughly " : ""}${Math.round(100 * principal.share)}%`;
  const slab = (range, axis) => [...range.map((end) => end + dot(axis, principal.middle)), ...axis];
  return {
    ...principal,
    project: (position) => principal.project(prepare(position)),
    slabs: (ranges) => ranges.map((range, index) => slab(range, principal.axes[index])),
    note:
      `Projected from ${count(dimension)} dimensions onto two that hold ${share} of the variance. ` +
      "Distances here are not the true ones, so circles would mislead and are left out.",
  };
}

export function projectionOf(sample, positions, hasTiles, earlier) {
  if (sample.metric !== "haversine") {
    return sample.dimension > 2 ? flattened(sample, positions, earlier) : plane(sample);
  }
  const tiled = hasTiles && positions.every(([, lat]) => Math.abs(lat) <= HIGHEST_LATITUDE);
  const alike = Boolean(earlier?.tiled) === tiled ? earlier : null;
  return (tiled ? mercator : globe)(positions, alike);
}
