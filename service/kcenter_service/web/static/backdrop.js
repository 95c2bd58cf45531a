// What gives the picture its scale: a grid, with numbers on a plane and a ruler on a map.

import { distance } from "./format.js";
import { label, lines } from "./shapes.js";

const LEAST_STEP_PX = 70;

/** The least of 1, 2, 5, 10, 20 and so on that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((digit) => digit * power).find((step) => step >= least);
}

function multiples([low, high], step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

export function grid({ graticule, tiled, labelled }, viewport) {
  if (tiled) return [];
  if (graticule)
    return [
      lines(
        "grid",
        graticule.map((line) => line.map((xy) => viewport.toPixel(xy))),
      ),
    ];
  const [width, height] = viewport.size;
  const [xs, ys] = viewport.ranges.map((range) =>
    multiples(range, roundStep(LEAST_STEP_PX / viewport.scale)),
  );
  const left = (x) => viewport.toPixel([x, 0])[0];
  const top = (y) => viewport.toPixel([0, y])[1];
  const text = (value) => String(Number(value.toPrecision(12)));
  const rules = [
    ...xs.map((x) => [
      [left(x), 0],
      [left(x), height],
    ]),
    ...ys.map((y) => [
      [0, top(y)],
      [width, top(y)],
    ]),
  ];
  const numbers = [
    ...xs.map((x) => label("tick", [left(x) + 4, height - 5], text(x))),
    ...ys.filter((y) => top(y) < height - 20).map((y) => label("tick", [5, top(y) - 4], text(y))),
  ];
  return [lines("grid", rules), ...(labelled ? numbers : [])];
}

export function ruler({ metresPerUnit }, viewport) {
  if (!metresPerUnit) return [];
  const metresPerPixel = metresPerUnit(viewport.middle) / viewport.scale;
  const metres = roundStep(LEAST_STEP_PX * metresPerPixel);
  const end = 12 + metres / metresPerPixel;
  const y = viewport.size[1] - 24;
  return [
    lines("ruler", [
      [
        [12, y - 5],
        [12, y],
        [end, y],
        [end, y - 5],
      ],
    ]),
    label("tick", [18, y - 6], distance(metres, "haversine")),
  ];
}
