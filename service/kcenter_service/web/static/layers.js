// Draws a scene, from the bottom up.
//
// A scene has lists of places, each with its `xy` in the plane: `sites`, `points`, `outliers`,
// `worst`, `witnesses`, `proposed` and `centers`. It also has `circles` and `moves`.

import { grid, ruler } from "./backdrop.js";
import { hueOf, svg } from "./dom.js";
import { count } from "./format.js";
import { arrow, label, lines, marks, pin, pointer } from "./shapes.js";

const MOST_LABELS = 40;
const EDGE_PX = 14;
const PIN_PX = 14;
const SECTORS = 24;
// The width and height of the corners that other things take, with a margin.
const RULER_CORNER_PX = [200, 54];
const BUTTONS_CORNER_PX = [190, 52];

function dots(points, viewport) {
  const size = points.length > 300 ? "small" : "";
  const byHue = Map.groupBy(points, ({ slot }) => hueOf(slot));
  return [...byHue].map(([hue, members]) =>
    marks(
      "point",
      members.map(({ xy }) => viewport.toPixel(xy)),
      `${hue} ${size}`,
    ),
  );
}

function circles(scene, viewport, selected) {
  return scene.circles.map(({ slot, lines: pieces, filled }) => {
    const look =
      slot === undefined ? "proposed-circle" : `circle ${hueOf(slot)} ${slot === selected ? "selected" : ""}`;
    return lines(
      `${look} ${filled ? "filled" : ""}`,
      pieces.map((piece) => piece.map((xy) => viewport.toPixel(xy))),
    );
  });
}

function arrows(moves, viewport) {
  const arrowOf = ({ slot, from, to, freshness }) =>
    arrow(
      { class: hueOf(slot), opacity: 0.25 + 0.75 * freshness },
      viewport.toPixel(from),
      viewport.toPixel(to),
      PIN_PX,
    );
  return moves.map(arrowOf);
}

/** Pins have numbers while few enough are in view. The selected one always has, and is on top. */
function pins(centers, viewport, selected) {
  const isSelected = ({ slot }) => slot === selected;
  return centers
    .toSorted((a, b) => isSelected(a) - isSelected(b))
    .map((center) => {
      const { slot, xy, fixed } = center;
      const text = centers.length <= MOST_LABELS || isSelected(center) ? String(slot) : "";
      const look = `${fixed ? "fixed-center" : "center"} ${hueOf(slot)} ${isSelected(center) ? "selected" : ""}`;
      return pin(look, viewport.toPixel(xy), text, fixed);
    });
}

/** How far from the middle a triangle stands: at the edge, or short of the ruler or the zoom buttons. */
function reachOf(heading, size) {
  const half = size.map((length) => length / 2);
  const reachTo = (axis, marginPx) => (half[axis] - marginPx) / Math.abs(heading[axis]);
  const toEdge = Math.min(reachTo(0, EDGE_PX), reachTo(1, EDGE_PX));
  const x = half[0] + toEdge * heading[0];
  const isDownward = heading[1] > 0;
  const [width, height] = isDownward ? RULER_CORNER_PX : BUTTONS_CORNER_PX;
  const fromSide = isDownward ? x : size[0] - x;
  return fromSide < width ? Math.min(toEdge, reachTo(1, height)) : toEdge;
}

/** Outliers and centres that are out of view, gathered by direction, each group at a pixel of the edge. */
export function straysOf(scene, viewport) {
  const half = viewport.size.map((length) => length / 2);
  const angleOf = ({ xy }) => Math.atan2(viewport.middle[1] - xy[1], xy[0] - viewport.middle[0]);
  const away = [...scene.outliers, ...scene.centers].filter(({ xy }) => !viewport.holds(xy));
  const groups = Map.groupBy(away, (place) => Math.round((angleOf(place) * SECTORS) / (2 * Math.PI)));
  return [...groups.values()].map((places) => {
    const angle = angleOf(places[0]);
    const heading = [Math.cos(angle), Math.sin(angle)];
    const reach = reachOf(heading, viewport.size);
    const inset = (px) => half.map((length, axis) => length + (reach - px) * heading[axis]);
    return { places, angle, pixel: inset(0), labelPixel: inset(18) };
  });
}

function strayMarks({ places, angle, pixel, labelPixel }) {
  return [
    pointer(pixel, angle),
    label("tick stray-count", labelPixel, places.length > 1 ? count(places.length) : ""),
  ];
}

export function layersOf(scene, projection, viewport, selected) {
  const inView = (places) => places.filter(({ xy }) => viewport.holds(xy));
  const marked = (symbol, places) =>
    marks(
      symbol,
      inView(places).map(({ xy }) => viewport.toPixel(xy)),
    );
  const layers = [
    grid(projection, viewport),
    circles(scene, viewport, selected),
    dots(inView(scene.points), viewport),
    [
      marked("proposed", scene.proposed),
      marked("site", scene.sites),
      marked("outlier", scene.outliers),
      marked("witness", scene.witnesses),
      marked("worst", scene.worst),
    ],
    arrows(scene.moves, viewport),
    pins(inView(scene.centers), viewport, selected),
    straysOf(scene, viewport).flatMap(strayMarks),
    ruler(projection, viewport),
  ];
  return layers.map((shapes) => svg("g", {}, ...shapes));
}
