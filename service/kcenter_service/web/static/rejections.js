// The list of rejected events: those of the stream on show, then the latest under each other name.

import { get, streamPath } from "./api.js";
import { byId, element, fill, span, withAttributes } from "./dom.js";
import { count, moment } from "./format.js";
import { remark, showRows } from "./rows.js";
import { pollList } from "./status.js";

const REJECTIONS_MS = 2000;
const KEPT_BYTES = 1000; // of an event, by the service

export const reasonOf = ({ field, reason }) => (field ? `${field}: ${reason}` : reason);

function rowOf(rejection, ...before) {
  const { time, event, partition, offset } = rejection;
  const isCut = new Blob([event]).size >= KEPT_BYTES;
  const cut = `These are its first ${count(KEPT_BYTES)} bytes. The whole is at offset ${offset} of partition ${partition}.`;
  const why = span("reason", ...before, reasonOf(rejection));
  return element(
    "li",
    "",
    why,
    span("quiet", moment(time)),
    element("code", "whole quiet", event),
    isCut ? span("whole note", cut) : "",
  );
}

const linkedRowOf = (rejection) =>
  rowOf(rejection, withAttributes(element("a", "", rejection.stream), { href: `#${rejection.stream}` }), " ");

function noneIfAbsent(error) {
  if (error.status !== 404) throw error;
  return { rejected: [] };
}

/** `onLatest` is given the newest rejection of the named stream or, without a name, of any. */
export function watchRejections(name, signal, onLatest) {
  fill(byId("rejected"), []);
  pollList("rejected", signal, REJECTIONS_MS, async () => {
    const { rejected: latest } = await get("rejected", signal);
    const { rejected: own } = name
      ? await get(streamPath(name, "rejected"), signal).catch(noneIfAbsent)
      : { rejected: [] };
    const others = latest.filter(({ stream }) => stream !== name).map(linkedRowOf);
    if (name && others.length) others.unshift(remark("The latest under other names:"));
    const none = "None. A bad event on Kafka is listed here; over HTTP its sender gets a 422.";
    showRows("rejected", [...own.map((rejection) => rowOf(rejection)), ...others], none);
    onLatest((name ? own : latest)[0]);
  });
}
