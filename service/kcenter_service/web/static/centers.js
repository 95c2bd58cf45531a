// The list of centres, in which one can be found and chosen.

import { byId, element, hueOf, span } from "./dom.js";
import { asText, count, distance, position } from "./format.js";
import { MOST_ROWS, bar, choice, onChoice, rowsOf, showRows, slotBadge, tag, twoLines } from "./rows.js";
import { centersOf } from "./scene.js";

const searchText = () => byId("find").value.trim().toLowerCase();

/** Those whose slot is the text, then those whose id or payload has it. */
function matching(centers, text) {
  if (!text) return centers;
  const isSlot = ({ slot }) => String(slot) === text;
  const mentions = ({ id, payload }) =>
    [id, payload].some((value) => value !== null && asText(value).toLowerCase().includes(text));
  return [...centers.filter(isSlot), ...centers.filter((center) => !isSlot(center) && mentions(center))];
}

export class CenterList {
  #sample;
  #selected = null;

  /** `onSelect` is given the slot that is chosen, or null if it is chosen again. */
  constructor(signal, onSelect) {
    byId("find").value = "";
    byId("find").addEventListener("input", () => this.show(this.#sample), { signal });
    const selectFirstMatch = ({ key, isComposing }) => {
      if (key !== "Enter" || isComposing || !searchText()) return;
      const [first] = matching(centersOf(this.#sample.answer), searchText());
      if (first) onSelect(first.slot);
    };
    byId("find").addEventListener("keydown", selectFirstMatch, { signal });
    onChoice("centers", signal, (slot) => onSelect(Number(slot) === this.#selected ? null : Number(slot)));
  }

  select(slot) {
    this.#selected = slot;
    this.show(this.#sample);
    const list = byId("centers");
    const row = list.querySelector("[aria-pressed=true]");
    // Only the list scrolls, so that the picture stays under the finger.
    if (row)
      list.scrollTop = Math.min(
        Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight),
        row.offsetTop,
      );
  }

  show(sample) {
    this.#sample = sample;
    const centers = centersOf(sample.answer);
    const largest = Math.max(1, ...centers.map(({ size }) => size));
    let listed = matching(centers, searchText());
    const chosen = centers.find(({ slot }) => slot === this.#selected);
    if (chosen && !listed.slice(0, MOST_ROWS).includes(chosen))
      listed = [chosen, ...listed.filter((each) => each !== chosen)];
    showRows(
      "centers",
      rowsOf(listed, (center) => this.#row(center, largest), "Find one by its slot or id."),
      "No centre matches.",
    );
  }

  #row({ slot, id, coords, payload, size, fixed, moved }, largest) {
    const where = position(coords, this.#sample);
    const text = twoLines(
      id ?? (where || `Centre ${slot}`),
      id !== null && where,
      payload !== null && asText(payload),
    );
    const figures = span(
      "center-figures",
      size === null ? "" : span("members", span("size", count(size)), bar(size / largest)),
      moved ? span("last-move quiet", `last move ${distance(moved, this.#sample.metric)}`) : "",
    );
    return element(
      "li",
      hueOf(slot),
      choice(slot, slot === this.#selected, slotBadge(slot), text, fixed ? tag("fixed") : "", figures),
    );
  }
}
