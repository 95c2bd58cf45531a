// Geometry on the Earth, which both kinds of map share. A position is [longitude, latitude].

import { dot, mean, norm, plus, scaled, spaced } from "./vectors.js";

export const EARTH_RADIUS_M = 6_371_008.8;
export const RADIANS = Math.PI / 180;

export function toVector([lon, lat]) {
  const ring = Math.cos(lat * RADIANS);
  return [ring * Math.cos(lon * RADIANS), ring * Math.sin(lon * RADIANS), Math.sin(lat * RADIANS)];
}

export const toPlace = ([x, y, z]) => [Math.atan2(y, x) / RADIANS, Math.atan2(z, Math.hypot(x, y)) / RADIANS];

export const middleOf = (positions) => toPlace(mean(positions.map(toVector)));

/** Unit vectors to the east, to the north and upwards. */
export const compass = ([lon, lat]) =>
  [
    [lon + 90, 0],
    [lon, lat + 90],
    [lon, lat],
  ].map(toVector);

export function geodesicCircle(center, radiusM) {
  const arc = radiusM / EARTH_RADIUS_M;
  const [east, north, up] = compass(center);
  return spaced(0, 2 * Math.PI, 120).map((bearing) => {
    const heading = plus(scaled(north, Math.cos(bearing)), east, Math.sin(bearing));
    return toPlace(plus(scaled(up, Math.cos(arc)), heading, Math.sin(arc)));
  });
}

/** The pieces of a projected line, which leaps where it leaves the map on one side. */
export function brokenAtLeaps(line, longestStep) {
  const pieces = [];
  line.forEach((xy, index) => {
    if (index === 0 || norm(plus(xy, line[index - 1], -1)) > longestStep) pieces.push([]);
    pieces.at(-1).push(xy);
  });
  return pieces;
}

/** How far a part of a map reaches to the east and the north, as slabs for the sample's window. */
export function slabsAround([xs, ys], unproject) {
  const grid = spaced(...xs, 4).flatMap((x) => spaced(...ys, 4).map((y) => unproject([x, y])));
  return compass(middleOf(grid))
    .slice(0, 2)
    .map((direction) => {
      const along = grid.map((position) => dot(direction, toVector(position)));
      return [Math.min(...along), Math.max(...along), ...direction];
    });
}
