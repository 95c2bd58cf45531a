// Says what the picture's symbols mean, and what it leaves out.

import { byId, element, fill, say, svg } from "./dom.js";
import { count, counted } from "./format.js";
import { MOST_CIRCLES } from "./scene.js";
import { marks } from "./shapes.js";

function caption({ answer, points }, scene, projection) {
  const sampled = points?.length < answer.live_points ? `A sample of ${count(points.length)} from ` : "";
  const sentences = [
    points
      ? `${sampled}${counted(answer.live_points, "live point")}.`
      : "A compact stream keeps no points to show.",
    projection.note,
    projection.outline && scene.centers.length > MOST_CIRCLES && "Choose a centre to see its circle.",
  ];
  return sentences.filter(Boolean).join(" ");
}

export function showLegend(sample, scene, projection, strays) {
  const entries = [
    ["worst", "worst served", scene.worst],
    ["move", "recent move", scene.moves],
    ["fixed", "fixed centre", scene.centers.filter(({ fixed }) => fixed)],
    ["site", "site", scene.sites],
    ["outlier", "outlier", scene.outliers],
    ["witness", "witness", scene.witnesses],
    ["proposed", "what-if centre", scene.proposed],
    ["stray", "out of view", strays],
  ];
  const entry = ([symbol, meaning]) =>
    element("li", "", svg("svg", { viewBox: "-9 -9 18 18" }, marks(symbol, [[0, 0]])), meaning);
  fill(byId("legend"), entries.filter(([, , places]) => places.length).map(entry));
  say("scatter-note", caption(sample, scene, projection));
}
