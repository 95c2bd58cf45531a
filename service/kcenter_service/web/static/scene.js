// Gathers what the picture shows, and lays it on the plane.

import { asText } from "./format.js";

export const MOST_CIRCLES = 25; // more would hide the points

export const centersOf = (answer) => [
  ...answer.centers,
  ...answer.fixed.map((center) => ({ ...center, fixed: true })),
];

/** The sampled points that are `served`, and those that are `ignored` as outliers. */
function sorted({ answer, points }) {
  const outliers = new Set(answer.outliers.map(({ id }) => asText(id)));
  return {
    served: [],
    ignored: [],
    ...Object.groupBy(points ?? [], ({ id }) => (outliers.has(asText(id)) ? "ignored" : "served")),
  };
}

/** What the view must hold. Outliers, sites and idle centres may be anywhere, so they have no say. */
export function servedPositions(sample) {
  const { served, ignored } = sorted(sample);
  const centers = centersOf(sample.answer);
  const ignoredBySlot = Object.groupBy(ignored, ({ slot }) => slot);
  const isBusy = ({ slot, size }) => size === null || size > (ignoredBySlot[slot]?.length ?? 0);
  const places = [...served, sample.answer.worst_served, ...centers.filter(isBusy)].filter(Boolean);
  return (places.length ? places : centers).map(({ coords }) => coords);
}

function circlesAround(centers, radius, { outline }) {
  return outline && centers.length <= MOST_CIRCLES
    ? centers.map(({ slot, coords }) => ({ slot, ...outline(coords, radius) }))
    : [];
}

/** `overlays` has the `moves`, the `witnesses` and a `proposal`, which is an option of a plan. */
export function sceneOf(sample, { moves, witnesses, proposal, selected }, projection) {
  const { answer } = sample;
  const laid = (role, places) =>
    places.map((place) => ({ ...place, role, xy: projection.project(place.coords) }));
  const centers = centersOf(answer);
  const circled = centers.length > MOST_CIRCLES ? centers.filter(({ slot }) => slot === selected) : centers;
  return {
    centers: laid("centre", centers),
    worst: laid("worst served", answer.worst_served && answer.radius > 0 ? [answer.worst_served] : []),
    outliers: laid("outlier", answer.outliers),
    proposed: laid("proposed centre", proposal?.centers ?? []),
    witnesses: laid("witness", witnesses),
    sites: laid("site", sample.sites),
    points: laid("point", sorted(sample).served),
    circles: proposal
      ? circlesAround([...proposal.centers, ...proposal.fixed], proposal.radius, projection)
      : circlesAround(circled, answer.radius, projection),
    moves: moves.map((move) => ({
      ...move,
      from: projection.project(move.from),
      to: projection.project(move.to),
    })),
  };
}
