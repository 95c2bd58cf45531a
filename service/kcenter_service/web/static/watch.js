// Keeps the page current for one subject, until the signal says that another is chosen.
//
// A subject has the `name` that the link gives, or its `malformed` text, and the `stream` if it exists.

import { get, streamPath } from "./api.js";
import { byId } from "./dom.js";
import { Panels } from "./panels.js";
import { watchRejections } from "./rejections.js";
import { centersOf } from "./scene.js";
import { poll, report } from "./status.js";
import { hideWelcome, showWelcome } from "./welcome.js";

const SAMPLE_SIZE = 1500;
const SAMPLE_MS = 1000;
// On a busy topic some events are always under way, so a shorter lag is still live.
const MOST_LAG_S = 3;

function stalenessOf({ problem, answer }) {
  if (problem) return { cause: problem };
  if (answer.lag <= MOST_LAG_S) return null;
  return { cause: `the service is ${Math.round(answer.lag)} s behind its topic`, passing: true };
}

/** A stream that is made again, or takes another shape, gets new panels. */
function watchSample(stream, baseMap, signal, onSample) {
  let shown = null;
  const query = () => new URLSearchParams({ limit: SAMPLE_SIZE, window: shown?.panels.window ?? "" });
  const forget = () => {
    shown?.stop.abort();
    shown = null;
  };
  signal.addEventListener("abort", forget);
  poll("sample", signal, SAMPLE_MS, async () => {
    const sample = await get(streamPath(stream.name, `sample?${query()}`), signal).catch((error) => {
      if (error.status === 422) forget(); // the window was for another dimension
      throw error;
    });
    const { epoch, metric, dimension, answer } = sample;
    const identity = [epoch, metric, dimension].join();
    const drawable = centersOf(answer).length > 0;
    if (identity !== shown?.identity) forget();
    onSample({ drawable, asOf: answer.as_of });
    if (drawable && !shown) {
      const stop = new AbortController();
      shown = { identity, stop, panels: new Panels({ ...stream, metric }, baseMap, stop.signal) };
    }
    if (drawable) shown.panels.show(sample);
    return stalenessOf(sample);
  });
}

export function watch(subject, baseMap, signal) {
  const known = { drawable: subject.stream ? null : false }; // null until the first sample
  const learn = (facts) => {
    Object.assign(known, facts);
    byId("picture").hidden = !known.drawable;
    if (known.drawable === false) showWelcome(subject, known);
    else hideWelcome();
  };
  report("sample", subject.stream ? { label: "Connecting" } : null);
  learn({});
  watchRejections(subject.name, signal, (latest) => learn({ latest }));
  if (subject.stream) watchSample(subject.stream, baseMap, signal, learn);
}
