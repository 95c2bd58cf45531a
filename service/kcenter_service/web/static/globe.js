// Maps, in the azimuthal equidistant projection about the middle of the points, in kilometres.
// It is true to scale around that middle, and has no seam at the date line or the poles.

import { place } from "./format.js";
import { dot, mean, norm, plus, scaled, spaced } from "./vectors.js";

const EARTH_RADIUS_KM = 6371.0088;
const RADIANS = Math.PI / 180;
const WIDE_KM = 2000;

function toVector([lon, lat]) {
  const ring = Math.cos(lat * RADIANS);
  return [ring * Math.cos(lon * RADIANS), ring * Math.sin(lon * RADIANS), Math.sin(lat * RADIANS)];
}

const toPlace = ([x, y, z]) => [Math.atan2(y, x) / RADIANS, Math.atan2(z, Math.hypot(x, y)) / RADIANS];

/** Unit vectors to the east, to the north and upwards. */
const compass = ([lon, lat]) => [[lon + 90, 0], [lon, lat + 90], [lon, lat]].map(toVector);

function flatten(vector, axes) {
  const [east, north, up] = axes.map((axis) => dot(axis, vector));
  const km = EARTH_RADIUS_KM * Math.atan2(Math.hypot(east, north), up);
  const bearing = Math.atan2(east, north);
  return [km * Math.sin(bearing), km * Math.cos(bearing)];
}

function geodesicCircle(center, arc) {
  const [east, north, up] = compass(center);
  return spaced(0, 2 * Math.PI, 180).map((bearing) => {
    const heading = plus(scaled(north, Math.cos(bearing)), east, Math.sin(bearing));
    return plus(scaled(up, Math.cos(arc)), heading, Math.sin(arc));
  });
}

/** The far side's pole is the whole rim, so a line that passes it is broken, not drawn across. */
function brokenAtLeaps(line) {
  const leaps = (xy, index) => index && norm(plus(xy, line[index - 1], -1)) > EARTH_RADIUS_KM;
  return line.flatMap((xy, index) => (leaps(xy, index) ? [[null, null], xy] : [xy]));
}

function graticule(axes) {
  const meridians = spaced(-180, 150, 11).map((lon) => spaced(-90, 90, 60).map((lat) => [lon, lat]));
  const parallels = spaced(-60, 60, 4).map((lat) => spaced(-180, 180, 120).map((lon) => [lon, lat]));
  const flattened = (line) => brokenAtLeaps(line.map((point) => flatten(toVector(point), axes)));
  return [...meridians, ...parallels].map(flattened);
}

function outline(center, radiusM, axes) {
  const arc = radiusM / 1000 / EARTH_RADIUS_KM;
  const offset = norm(flatten(toVector(center), axes)) / EARTH_RADIUS_KM;
  const line = brokenAtLeaps(geodesicCircle(center, arc).map((vector) => flatten(vector, axes)));
  // A circle around the far pole has its inside outside.
  return { line, filled: offset + arc < 0.95 * Math.PI };
}

/** The middle moves only when the points have left it, so that the map holds still. */
export function globe(positions, earlier) {
  const vectors = positions.map(toVector);
  let middle = toPlace(mean(vectors));
  const here = compass(middle);
  const reachKm = Math.max(...vectors.map((vector) => norm(flatten(vector, here))));
  if (earlier && norm(flatten(toVector(earlier.middle), here)) < reachKm / 3) middle = earlier.middle;
  const axes = compass(middle);
  const wide = reachKm > WIDE_KM;
  const scale = wide ? "; grid lines are 30° apart, and shapes stretch towards the rim" : "";
  return {
    middle,
    suffix: " km",
    note: `Drawn around ${place(middle)}${scale}.`,
    grid: wide ? graticule(axes) : null,
    project: (position) => flatten(toVector(position), axes),
    outline: (center, radius) => outline(center, radius, axes),
  };
}
