// Remembers each slot's last move for a while, by comparing one answer with the next.

const SHOWN_MS = 30_000;

export class Moves {
  #positions = new Map();
  #moves = new Map();

  /** Each has its `slot`, `from`, `to`, and a `freshness` that falls from 1 to 0. */
  after({ centers, epoch }) {
    if (epoch === null) return []; // a compact stream's slots mean nothing from answer to answer
    const now = Date.now();
    for (const { slot, coords: to } of centers) {
      const from = this.#positions.get(slot);
      if (from && String(from) !== String(to)) this.#moves.set(slot, { slot, from, to, at: now });
    }
    this.#positions = new Map(centers.map(({ slot, coords }) => [slot, coords]));
    for (const { slot, at } of this.#moves.values()) {
      if (now - at > SHOWN_MS || !this.#positions.has(slot)) this.#moves.delete(slot);
    }
    return [...this.#moves.values()].map((move) => ({ ...move, freshness: 1 - (now - move.at) / SHOWN_MS }));
  }
}
