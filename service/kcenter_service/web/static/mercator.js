// Maps on tiles, in the Web Mercator projection. The world is the square from (0, 0) to (1, 1).

import { EARTH_RADIUS_M, RADIANS, brokenAtLeaps, geodesicCircle, middleOf, slabsAround } from "./sphere.js";

export const HIGHEST_LATITUDE = 85.0511;
const EQUATOR_M = 2 * Math.PI * EARTH_RADIUS_M;

const unproject = ([x, y]) => [360 * x - 180, Math.atan(Math.sinh(2 * Math.PI * (y - 0.5))) / RADIANS];

/** The world repeats sideways. Each position goes to the copy that is nearest to the points. */
export function mercator(positions, earlier) {
  const middleLon = nearestCopy(middleOf(positions)[0], earlier?.middleLon ?? 0);
  const project = ([lon, lat]) => {
    const shown = Math.max(-HIGHEST_LATITUDE, Math.min(lat, HIGHEST_LATITUDE));
    return [
      nearestCopy(lon, middleLon) / 360 + 0.5,
      Math.asinh(Math.tan(shown * RADIANS)) / (2 * Math.PI) + 0.5,
    ];
  };
  const outline = (center, radius) => {
    const lines = brokenAtLeaps(geodesicCircle(center, radius).map(project), 0.5);
    return { lines, filled: lines.length === 1 && radius < EQUATOR_M / 4 };
  };
  return {
    middleLon,
    tiled: true,
    leastSpan: 500 / EQUATOR_M,
    metresPerUnit: (xy) => EQUATOR_M * Math.cos(unproject(xy)[1] * RADIANS),
    project,
    outline,
    slabs: (ranges) => slabsAround(ranges, unproject),
  };
}

function nearestCopy(lon, wanted) {
  return lon + 360 * Math.round((wanted - lon) / 360);
}
