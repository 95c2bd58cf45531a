// Lists the streams, and watches the one that the address names, or the first.
//
// watch.js polls that stream's sample, and panels.js hands it to the lists, the charts and the picture.
// The picture is scatter.js: it gets what to draw from scene.js, a plane from projection.js, and the
// part on show from viewport.js. api.js makes all requests, and status.js says when they fail.

import { get } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { showSettings } from "./figures.js";
import { watchJobs } from "./jobs.js";
import { readLink } from "./link.js";
import { poll } from "./status.js";
import { watch } from "./watch.js";

const STREAMS_MS = 2000;
// The panels are set up for these. Other settings may change under them.
const DECISIVE = ["mode", "metric", "dimension", "clock", "timezone", "bounds"];
const forever = new AbortController().signal;

let baseMap = null;
let streams = null;
let watched = null;

function showChoices(name) {
  const names = new Set([...streams.map((stream) => stream.name), name].filter(Boolean));
  const prompt = name
    ? []
    : [Object.assign(element("option", "", "Choose a stream"), { value: "", disabled: true })];
  const select = byId("streams");
  fill(select, [...prompt, ...[...names].map((each) => element("option", "", each))]);
  if (select.value !== (name ?? "")) select.value = name ?? "";
  select.hidden = !names.size;
}

function choose() {
  if (!streams) return;
  if (streams.length && !location.hash) history.replaceState(null, "", `#${streams[0].name}`);
  const { name, malformed } = readLink();
  const stream = streams.find((each) => each.name === name);
  showChoices(name);
  showSettings(stream);
  const shape = JSON.stringify([name, malformed, ...DECISIVE.map((setting) => stream?.[setting])]);
  if (shape === watched?.shape) return;
  watched?.stop.abort();
  watched = { shape, stop: new AbortController() };
  document.title = name ? `${name} · kcenter` : "kcenter";
  watch({ name, malformed, stream }, baseMap, watched.stop.signal);
}

async function listStreams() {
  baseMap ??= await get("map", forever);
  ({ streams } = await get("streams", forever));
  choose();
}

byId("streams").addEventListener("change", ({ target }) => (location.hash = target.value));
addEventListener("hashchange", choose);
poll("streams", forever, STREAMS_MS, listStreams);
watchJobs(forever);
