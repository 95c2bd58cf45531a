// Says whether what the page shows is current and, if not, since when and why.
//
// `monitor` polls one source and knows its *state*: since when it is stale, and the cause. A *trouble*
// is what the header then says. The header shows one, however many sources have one.

import { Problem } from "./api.js";
import { byId, say } from "./dom.js";
import { moment } from "./format.js";
import { repeat } from "./repeat.js";
import { isAsking } from "./token.js";

// The service itself tries for two seconds before it says what is wrong.
const SLOW_MS = 3000;

// In the order in which they are told.
const troubles = new Map(["sample", "streams", "welcome"].map((source) => [source, null]));

/** Each source reports for itself. A trouble has a `label`, and may have a `detail` and be `stale`. */
export function report(source, trouble) {
  troubles.set(source, trouble);
  const all = [...troubles.values()].filter(Boolean);
  const worst = all.find(({ detail }) => detail) ?? all[0];
  byId("status").classList.toggle("live", !worst);
  document.body.classList.toggle("stale", Boolean(worst?.stale));
  say("status", worst?.label ?? "Live");
  say("notice", worst?.detail ?? "");
}

export const causeOf = (error) =>
  error instanceof Problem ? error.message : `the service cannot be reached (${error.message})`;

/**
 * Repeats a step, and gives `onState` null while its data is current, or else `{since, cause, passing}`.
 * A step that gets old data returns its `cause`, and whether that is `passing`, as a backlog is.
 */
function monitor(signal, pauseMs, step, onState) {
  const began = Date.now();
  let currentAt = null;
  let failed = false; // a known cause says more than that the next attempt is slow
  const tell = (state) => {
    if (!state) currentAt = Date.now();
    const since = currentAt ? moment(currentAt / 1000) : `before ${moment(began / 1000)}`;
    if (!signal.aborted) onState(state && { ...state, since });
  };
  const timed = async () => {
    const timer = setTimeout(
      () => failed || isAsking() || tell({ cause: "the service is not answering" }),
      SLOW_MS,
    );
    tell((await step().finally(() => clearTimeout(timer))) ?? null);
    failed = false;
  };
  repeat(signal, pauseMs, timed, (error) => {
    failed = true;
    tell({ cause: causeOf(error) });
  });
}

function troubleOf({ since, cause, passing }) {
  return {
    label: passing ? "Catching up" : "Stale",
    stale: !passing,
    detail: `The picture has been stale since ${since}: ${cause}.`,
  };
}

/** For what the whole page depends on. */
export function poll(source, signal, pauseMs, step) {
  monitor(signal, pauseMs, step, (state) => report(source, state && troubleOf(state)));
}

/** For a list, which keeps its last rows and has a notice of its own. */
export function pollList(id, signal, pauseMs, step) {
  const tell = (state) =>
    say(`${id}-trouble`, state ? `This list has been stale since ${state.since}: ${state.cause}.` : "");
  monitor(signal, pauseMs, step, tell);
}
