// Chooses how a stream's positions are laid on the screen.
//
// A projection has `project(position)` and a `note` for the reader. If a ball has a true shape in
// it, it has `outline(center, radius)`. It is made from the one before, so that it can hold still.

import { count } from "./format.js";
import { globe } from "./globe.js";
import { principalPlane } from "./principal.js";
import { plus, spaced, unit } from "./vectors.js";

function polygon(center, radius, sides) {
  const corner = (angle) => plus(center, [Math.cos(angle), Math.sin(angle)], radius);
  return { line: spaced(0, 2 * Math.PI, sides).map(corner), filled: true };
}

function plane(metric) {
  if (metric === "cosine") {
    const project = ([x, y = 0]) => unit([x, y]);
    const outline = (center, arc) => polygon(project(center), 2 * Math.sin(arc / 2), 90);
    return { project, outline, note: "Directions are drawn on the unit circle." };
  }
  const project = ([x, y = 0]) => [x, y];
  const sides = metric === "manhattan" ? 4 : 90;
  const note = metric === "manhattan" ? "A Manhattan circle is a diamond." : "";
  return { project, note, outline: (center, radius) => polygon(project(center), radius, sides) };
}

function flattened({ metric, dimension }, { positions, folded }, earlier) {
  const prepare = metric === "cosine" ? unit : (position) => position;
  const principal = principalPlane(positions.map(prepare), earlier);
  const share = `${folded ? "roughly " : ""}${Math.round(100 * principal.share)}%`;
  return {
    ...principal,
    project: (position) => principal.project(prepare(position)),
    note:
      `Projected from ${count(dimension)} dimensions onto two that hold ${share} of the variance. ` +
      "Distances here are not the true ones, so circles would mislead and are left out.",
  };
}

export function projectionOf(stream, shown, earlier) {
  if (stream.metric === "haversine") return globe(shown.positions, earlier);
  return stream.dimension > 2 ? flattened(stream, shown, earlier) : plane(stream.metric);
}
