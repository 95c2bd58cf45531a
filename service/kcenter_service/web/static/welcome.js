// What stands in the picture's place when there is nothing to draw: why, and how to begin.

import { firstCommand } from "./command.js";
import { byId, say } from "./dom.js";
import { moment } from "./format.js";
import { reasonOf } from "./rejections.js";
import { report } from "./status.js";

// A stream that exists has had good events or settings, so only a recent rejection explains it.
const RECENT_S = 600;

function titleFor({ name, malformed, stream }, isRejecting) {
  if (malformed) return "This link names no stream";
  if (stream) return `${name} has no live points`;
  if (isRejecting) return name ? `Every event for ${name} was rejected` : "Every event so far was rejected";
  return name ? `There is no stream ${name} yet` : "No streams yet";
}

function causeFor({ malformed }, rejection) {
  if (malformed)
    return `“${malformed}” cannot be a stream's name, which has only letters, digits, dots, hyphens and underscores.`;
  return rejection
    ? `The latest rejection, at ${moment(rejection.time)}: ${reasonOf(rejection)}. The list below has more.`
    : "";
}

/** `asOf` is the time on the stream's clock, and `latest` its newest rejection. */
export function showWelcome(subject, { asOf, latest }) {
  const { name, malformed, stream } = subject;
  const isRejecting = latest && !malformed && (!stream || Date.now() / 1000 - latest.time < RECENT_S);
  say("welcome-title", titleFor(subject, isRejecting));
  say("welcome-cause", causeFor(subject, isRejecting && latest));
  say("first-event", firstCommand(name ?? "orders", stream ?? {}, asOf));
  byId("first-steps").hidden = Boolean(malformed);
  byId("welcome").hidden = false;
  report("welcome", malformed ? { label: "Bad link" } : isRejecting ? { label: "Rejecting events" } : null);
}

export function hideWelcome() {
  byId("welcome").hidden = true;
  report("welcome", null);
}
