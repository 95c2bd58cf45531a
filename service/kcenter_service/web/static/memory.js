// The card that says how much a stream stores. Only a compact stream has a yardstick for that.

import { byId, say } from "./dom.js";
import { bytes, count, counted } from "./format.js";
import { Trend } from "./trend.js";

const yardstickOf = ({ levels, k, disorder }) => Math.max(1, levels) * (k + disorder);

function explainYardstick({ levels, k, disorder }) {
  return (
    `The yardstick is a rough guide, not a limit: k + H points for each guess at the radius. ` +
    `Here k = ${count(k)}, with ${counted(levels, "guess", "guesses")}. ` +
    `H, about ${count(disorder)}, is how far out of order points expire; equal lifetimes give 0.`
  );
}

export class MemoryCard {
  #isCompact;
  #trend;

  constructor(stream, signal) {
    this.#isCompact = stream.mode === "compact";
    this.#trend = new Trend("memory", signal, { value: count, yardstick: count });
    byId("yardstick-key").hidden = !this.#isCompact;
  }

  show(memory) {
    const stored = `${counted(memory.stored_points, "point")} stored, in ${bytes(memory.state_bytes)}.`;
    const which = this.#isCompact
      ? "They stand in for all the live points."
      : "Expired points count until they are cleared away.";
    say("memory-note", `${stored} ${which}`);
    say("yardstick-note", this.#isCompact ? explainYardstick(memory) : "");
    this.#trend.add(memory.stored_points, this.#isCompact ? yardstickOf(memory) : null);
  }
}
