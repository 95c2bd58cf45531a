// Maps without tiles, in the azimuthal equidistant projection about the middle of the points, in metres.
// It is true to scale around that middle, and has no seam at the date line or the poles.

import { place } from "./format.js";
import {
  EARTH_RADIUS_M,
  brokenAtLeaps,
  compass,
  geodesicCircle,
  middleOf,
  slabsAround,
  toPlace,
  toVector,
} from "./sphere.js";
import { dot, norm, plus, scaled, spaced } from "./vectors.js";

const WIDE_M = 2_000_000;

function flatten(position, axes) {
  const vector = toVector(position);
  const [east, north, up] = axes.map((axis) => dot(axis, vector));
  const metres = EARTH_RADIUS_M * Math.atan2(Math.hypot(east, north), up);
  const bearing = Math.atan2(east, north);
  return [metres * Math.sin(bearing), metres * Math.cos(bearing)];
}

function unflatten([x, y], [east, north, up]) {
  const arc = Math.hypot(x, y) / EARTH_RADIUS_M;
  const bearing = Math.atan2(x, y);
  const heading = plus(scaled(north, Math.cos(bearing)), east, Math.sin(bearing));
  return toPlace(plus(scaled(up, Math.cos(arc)), heading, Math.sin(arc)));
}

/** The far side's pole is the whole rim, so a line that passes it is broken, not drawn across. */
const flattenLine = (line, axes) =>
  brokenAtLeaps(
    line.map((point) => flatten(point, axes)),
    EARTH_RADIUS_M,
  );

function graticule(axes) {
  const meridians = spaced(-180, 150, 11).map((lon) => spaced(-90, 90, 60).map((lat) => [lon, lat]));
  const parallels = spaced(-60, 60, 4).map((lat) => spaced(-180, 180, 120).map((lon) => [lon, lat]));
  return [...meridians, ...parallels].flatMap((line) => flattenLine(line, axes));
}

function outline(center, radiusM, axes) {
  // A circle around the far pole has its inside outside.
  const filled = norm(flatten(center, axes)) + radiusM < 0.95 * Math.PI * EARTH_RADIUS_M;
  return { lines: flattenLine(geodesicCircle(center, radiusM), axes), filled };
}

/** The middle moves only when the points have left it, so that the map holds still. */
export function globe(positions, earlier) {
  let middle = middleOf(positions);
  const here = compass(middle);
  const reachM = Math.max(...positions.map((position) => norm(flatten(position, here))));
  if (earlier && norm(flatten(earlier.middle, here)) < reachM / 3) middle = earlier.middle;
  const axes = compass(middle);
  const wide = reachM > WIDE_M;
  const scale = wide ? "; grid lines are 30° apart, and shapes stretch towards the rim" : "";
  return {
    middle,
    note: `Drawn around ${place(middle, 2)}${scale}.`,
    graticule: wide ? graticule(axes) : null,
    leastSpan: 500,
    metresPerUnit: () => 1,
    project: (position) => flatten(position, axes),
    outline: (center, radius) => outline(center, radius, axes),
    slabs: (ranges) => slabsAround(ranges, (xy) => unflatten(xy, axes)),
  };
}
