// The empty state, with a command that sends a first event to this very service.

import { say } from "./dom.js";
import { token } from "./token.js";

const MOST_COORDINATES = 32;

function eventFor(stream) {
  const ttl = '"ttl": 600';
  if (!stream?.dimension || stream.metric === "haversine") {
    const flat = stream?.metric && stream.metric !== "haversine";
    return `{"id": "a", ${flat ? '"coords": [1, 2]' : '"lon": -73.98, "lat": 40.75'}, ${ttl}}`;
  }
  const coords = Array.from({ length: Math.min(stream.dimension, MOST_COORDINATES) }, (_, axis) => axis + 1);
  return `{"id": "a", "coords": [${coords.join(", ")}${stream.dimension > MOST_COORDINATES ? ", …" : ""}], ${ttl}}`;
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function titleFor(name, stream) {
  if (stream) return `${name} has no live points`;
  return name ? `There is no stream ${name} yet` : "No streams yet";
}

export function showWelcome(name, stream) {
  const lines = [
    `curl ${quoted(new URL(`v1/streams/${name ?? "orders"}/points`, location.href).href)}`,
    token() && '-H "Authorization: Bearer $KCENTER_TOKEN"',
    `-d ${quoted(eventFor(stream))}`,
  ];
  say("welcome-title", titleFor(name, stream));
  say("first-event", lines.filter(Boolean).join(" \\\n  "));
}
