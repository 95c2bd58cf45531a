// A finished job's result, as a summary and a table.

import { element, span } from "./dom.js";
import { AMONG, asText, count, counted, lowerBound, position, upperBound } from "./format.js";
import { line, rowsOf } from "./rows.js";

const row = (size, ...cells) => element("li", "", ...cells, span("size", counted(size, "point")));

/** With quotas by attribute, each attribute has counts of its own. */
function groupCounts(counts) {
  const entry = ([name, value]) =>
    typeof value === "number" ? `${name} ${count(value)}` : `${name} (${groupCounts(value)})`;
  return Object.entries(counts).map(entry).join(", ");
}

/** How good the result is: by its number of centres if the job asked for a radius, else by its radius. */
function quality({ centers, radius, lower_bound: bound, least_k: leastK, placement }, job) {
  const reached = `Radius ${upperBound(radius, job.metric)}`;
  if (job.asked_radius === null) return `${reached}; the best is ≥ ${lowerBound(bound, job.metric)}.`;
  const goal = `${AMONG[placement]} for a radius of ${lowerBound(job.asked_radius, job.metric)}`;
  return centers.length <= leastK
    ? `${reached}. Proven the fewest centres ${goal}.`
    : `${reached}. Not proven the fewest centres ${goal}: it takes at least ${count(leastK)}.`;
}

function ofCenters(result, job) {
  const { centers, fixed = [], outliers = [], counts, notes = [], radius } = result;
  const sentences = [
    `${counted(centers.length, "centre")}${fixed.length ? ` and ${count(fixed.length)} fixed` : ""} for ${counted(job.points, "point")}.`,
    radius !== null && quality(result, job),
    outliers.length && `${counted(outliers.length, "outlier")}.`,
    counts && `Centres by group: ${groupCounts(counts)}.`,
    ...notes,
  ];
  const rowOf = ({ id, coords, group, size }, index) =>
    row(
      size,
      line("", id ?? `Centre ${index}`),
      line(
        "quiet",
        [group !== undefined && asText(group), position(coords, job)].filter(Boolean).join(" · "),
      ),
    );
  return { sentences, rows: rowsOf([...centers, ...fixed], rowOf) };
}

function ofClusters({ sizes, converged, iterations, warnings }, job) {
  const sentences = [
    `${counted(sizes.length, "cluster")} of ${counted(job.points, "point")}.`,
    `${converged ? "Converged" : "Not converged"} after ${counted(iterations, "iteration")}.`,
    ...warnings,
  ];
  return { sentences, rows: rowsOf(sizes, (size, index) => row(size, line("", `Cluster ${index}`))) };
}

export function resultView(result, job) {
  const { sentences, rows } = (result.kind === "kernel" ? ofClusters : ofCenters)(result, job);
  return element(
    "div",
    "whole result",
    element("p", "", sentences.filter(Boolean).join(" ")),
    element("ul", "", ...rows),
  );
}
