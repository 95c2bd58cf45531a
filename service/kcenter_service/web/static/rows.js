// The parts that the lists share.

import { byId, element, fill, hueOf, span, withAttributes } from "./dom.js";
import { asText, count } from "./format.js";

export const MOST_ROWS = 100;
const LONGEST_TEXT = 1100;

export const remark = (text) => element("li", "remark", text);
export const tag = (word) => span(`tag ${word}`, word);
export const bar = (value) => Object.assign(element("progress", ""), { value });
export const slotBadge = (slot) => span(`slot ${hueOf(slot)}`, slot);

/** One line, which shows in full when pointed at. Only a payload can be too long even for that. */
export function line(className, value) {
  const whole = asText(value);
  const text = whole.length > LONGEST_TEXT ? `${whole.slice(0, LONGEST_TEXT)}…` : whole;
  return Object.assign(span(`line ${className}`, text), { title: text });
}

/** A line above a quieter one, which is made of those `details` that are given. */
export const twoLines = (first, ...details) =>
  span("two-lines", line("", first), line("quiet", details.filter(Boolean).join(" · ")));

/** A row's button. `onChoice` reports its `value` as text. */
export const choice = (value, isChosen, ...cells) =>
  withAttributes(element("button", "choice", ...cells), { type: "button", value, "aria-pressed": isChosen });

export function onChoice(id, signal, listener) {
  const clicked = ({ target }) => target.closest(".choice") && listener(target.closest(".choice").value);
  byId(id).addEventListener("click", clicked, { signal });
}

export function rowsOf(items, rowOf, advice = "") {
  const rows = items.slice(0, MOST_ROWS).map(rowOf);
  if (items.length > MOST_ROWS) rows.push(remark(`And ${count(items.length - MOST_ROWS)} more. ${advice}`));
  return rows;
}

export const showRows = (id, rows, whenEmpty) => fill(byId(id), rows.length ? rows : [remark(whenEmpty)]);
