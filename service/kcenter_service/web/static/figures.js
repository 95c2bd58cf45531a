// The headline figures of a stream, and its settings.

import { byId, element, fill, say } from "./dom.js";
import { AMONG, bytes, count, counted, distance, lowerBound, streamTime, upperBound } from "./format.js";

function tile(label, value, detail) {
  const parts = [element("dt", "", label), element("dd", "value", value), element("dd", "detail", detail)];
  return element("div", "card", ...parts);
}

function quality({ radius, lower_bound: bound, placement }, metric) {
  const ratio = radius === 0 ? 1 : radius / bound;
  const factor = Number.isFinite(ratio) ? `${(Math.ceil(100 * ratio - 1e-6) / 100).toFixed(2)}×` : "–";
  return tile("Proven within", factor, `the best ${AMONG[placement]} is ≥\u00a0${lowerBound(bound, metric)}`);
}

export function showFigures({ answer, memory }, stream) {
  const { metric, mode, clock } = stream;
  const compact = mode === "compact";
  const ignored = answer.outliers.length;
  const centers = counted(answer.centers.length + answer.fixed.length, "centre");
  const covers = ignored ? `covers all but ${counted(ignored, "outlier")}` : "covers every point";
  fill(byId("figures"), [
    compact
      ? tile("Live points", "–", "unknown if compact")
      : tile("Live points", count(answer.live_points), `around ${centers}`),
    tile("Radius", upperBound(answer.radius, metric), compact ? "an upper bound" : covers),
    quality(answer, metric),
    compact
      ? tile("Memory", bytes(memory.state_bytes), counted(memory.stored_points, "stored point"))
      : tile("Travelled", distance(answer.travel, metric), "by all centres, in straight lines"),
  ]);
  say(
    "replay",
    clock === "event" && answer.as_of !== null ? `Replay at ${streamTime(answer.as_of, stream)}` : "",
  );
}

export function showSettings(stream) {
  const texts = stream && [
    `k = ${count(stream.k)}`,
    `ε = ${stream.epsilon}`,
    stream.placement === "anywhere" && "placed anywhere",
    stream.site_count && counted(stream.site_count, "site"),
    stream.fixed_count && `${count(stream.fixed_count)} fixed`,
    stream.outliers && counted(stream.outliers, "outlier"),
    stream.slack && `slack ${stream.slack}`,
    stream.metric,
    stream.dimension && stream.metric !== "haversine" && counted(stream.dimension, "dimension"),
    `${stream.mode} mode`,
    `${stream.clock} clock`,
  ];
  fill(
    byId("settings"),
    (texts ?? []).filter(Boolean).map((text) => element("li", "", text)),
  );
}
