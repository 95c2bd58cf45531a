// Joins the panels of one stream. They last until the signal says that it is no longer the same.

import { CenterList } from "./centers.js";
import { watchChanges } from "./changes.js";
import { showFigures } from "./figures.js";
import { lowerBound, upperBound } from "./format.js";
import { MemoryCard } from "./memory.js";
import { Moves } from "./moves.js";
import { offerProof } from "./proof.js";
import { Scatter } from "./scatter.js";
import { Trend } from "./trend.js";
import { offerWhatIf } from "./whatif.js";

const AXES = { haversine: { scale: 1e-3, suffix: " km" }, cosine: { suffix: " rad" } };

export class Panels {
  #stream;
  #scatter;
  #list;
  #radius;
  #memory;
  #moves = new Moves();

  constructor(stream, baseMap, signal) {
    const { metric } = stream;
    this.#stream = stream;
    this.#scatter = new Scatter(baseMap, signal, (slot) => this.#select(slot));
    this.#list = new CenterList(signal, (slot) => this.#select(slot));
    const bounds = {
      value: (value) => upperBound(value, metric),
      yardstick: (value) => lowerBound(value, metric),
    };
    this.#radius = new Trend("radius", signal, { ...AXES[metric], ...bounds });
    this.#memory = new MemoryCard(stream, signal);
    watchChanges(stream, signal);
    offerProof(stream, signal, (witnesses) => this.#scatter.overlay({ witnesses }));
    offerWhatIf(stream, signal, (proposal) => this.#scatter.overlay({ proposal }));
  }

  get window() {
    return this.#scatter.window;
  }

  show(sample) {
    const { answer, memory } = sample;
    showFigures(sample, this.#stream);
    this.#list.show(sample);
    this.#scatter.show(sample, this.#moves.after(answer));
    this.#radius.add(answer.radius, answer.lower_bound);
    this.#memory.show(memory);
  }

  #select(slot) {
    this.#list.select(slot);
    this.#scatter.overlay({ selected: slot });
    this.#scatter.reveal(slot);
  }
}
