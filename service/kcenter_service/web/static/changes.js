// The list of changes: where each slot went, and why.

import { byId, element, say, span } from "./dom.js";
import { followChanges } from "./feed.js";
import { asText, distance, position, streamTime } from "./format.js";
import { MOST_ROWS, line, remark, slotBadge } from "./rows.js";
import { causeOf } from "./status.js";

/** A reason such as "expired" is about the centre that was there before, so these name it. */
function why({ reason, previous_id: id }) {
  const old = id === null ? "the old centre" : `the old centre, ${asText(id)},`;
  const causes = {
    opened: "the slot was vacant",
    expired: `${old} expired`,
    removed: `${old} was removed`,
    improved: "to keep the radius small",
    site_closed: `its site${id === null ? "" : `, ${asText(id)},`} closed`,
    site_renamed: `its site was called ${asText(id)}`,
    placement_changed: "the placement changed",
    closed: "k was lowered",
  };
  return causes[reason] ?? reason;
}

function what({ reason, center }, { metric }) {
  if (!center) return "Now vacant";
  const where = center.id === null ? position(center.coords, { metric }) : asText(center.id);
  if (reason === "opened") return `Opened at ${where}`;
  if (reason === "site_renamed") return `Stays at ${where}`;
  return `Moved ${center.moved ? `${distance(center.moved, metric)} ` : ""}to ${where}`;
}

function prepend(row) {
  const list = byId("changes");
  list.querySelector(".placeholder")?.remove();
  list.prepend(row);
  list.children[MOST_ROWS]?.remove();
}

export function watchChanges(stream, signal) {
  const compact = stream.mode === "compact";
  const placeholder = compact
    ? "A compact stream chooses its centres afresh for each answer, so it has no feed."
    : "No centre has changed since this stream was opened here.";
  byId("changes").replaceChildren(element("li", "remark placeholder", placeholder));
  say("changes-trouble", "");
  if (compact) return;
  const add = (change) => {
    const lines = [
      line("", what(change, stream)),
      line("quiet", `${streamTime(change.as_of, stream)} · ${why(change)}`),
    ];
    prepend(element("li", "", slotBadge(change.slot), span("two-lines", ...lines)));
  };
  followChanges(stream.name, signal, {
    change: add,
    gap: () => prepend(remark("The feed began afresh here, so some changes may be missing.")),
    trouble: (error) => say("changes-trouble", error ? `Changes are not arriving: ${causeOf(error)}.` : ""),
  });
}
