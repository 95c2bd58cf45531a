// A command that sends this very service an event that a stream will accept.

import { token } from "./token.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function positionFor({ metric, dimension, bounds }) {
  const corner = bounds?.slice(0, bounds.length / 2);
  if (metric === "haversine" || !(metric || dimension)) {
    const [lon, lat] = corner ?? [-73.98, 40.75];
    return corner?.length === 2 || !corner ? { lon, lat } : { coords: corner };
  }
  return { coords: corner ?? Array(dimension ?? 2).fill(1) };
}

/** A replay's event is at its present, or long ago, so that it does not move the clock past the history. */
function timeFor({ clock }, asOf) {
  return clock === "event" ? { timestamp: new Date(1000 * (asOf ?? 86_400)).toJSON() ?? asOf } : {};
}

export function firstCommand(name, settings, asOf) {
  const event = { id: "a", ...timeFor(settings, asOf), ttl: 600, ...positionFor(settings) };
  const lines = [
    `curl ${quoted(new URL(`v1/streams/${name}/points`, location.href).href)}`,
    token() && '-H "Authorization: Bearer $KCENTER_TOKEN"',
    `-d ${quoted(JSON.stringify(event))}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}
