// Lists the streams and the jobs, and watches the stream that the address names, or the first.

import { get } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { showSettings } from "./figures.js";
import { showJobs } from "./lists.js";
import { repeat } from "./repeat.js";
import { report, troubleOf } from "./status.js";
import { watch } from "./watch.js";

const LISTS_MS = 2000;
const forever = new AbortController().signal;

let streams = [];
let watched = null;

function showChoices(name) {
  const names = new Set([...streams.map((stream) => stream.name), name].filter(Boolean));
  const select = byId("streams");
  fill(select, [...names].map((each) => element("option", "", each)));
  if (select.value !== name) select.value = name;
  select.hidden = !names.size;
}

function choose() {
  const name = /^#(\w[\w.-]*)$/.exec(location.hash)?.[1] ?? streams[0]?.name;
  const stream = streams.find((each) => each.name === name);
  if (name && !location.hash) history.replaceState(null, "", `#${name}`);
  showChoices(name);
  showSettings(stream);
  const shape = JSON.stringify([name, stream?.mode, stream?.metric, stream?.dimension]);
  if (shape === watched?.shape) return;
  watched?.stop.abort();
  watched = { shape, stop: new AbortController() };
  document.title = name ? `${name} · kcenter` : "kcenter";
  watch(name, stream, watched.stop.signal);
}

async function listStreams() {
  ({ streams } = await get("streams", forever));
  report("streams", null);
  choose();
}

async function listJobs() {
  const { jobs } = await get("jobs", forever).catch(() => ({ jobs: [] }));
  showJobs(jobs);
  byId("jobs-card").hidden = !jobs.length && !streams.length;
}

byId("streams").addEventListener("change", ({ target }) => (location.hash = target.value));
addEventListener("hashchange", choose);
repeat(forever, LISTS_MS, listStreams, (error) => report("streams", troubleOf(error)));
repeat(forever, LISTS_MS, listJobs);
