// A value against its yardstick over the last minutes. The history begins when the page opens.

import { axis, color, draw, onRestyle } from "./plot.js";

const KEPT_MS = 300_000;
const LEAST_SHOWN_MS = 15_000;
const GAP_MS = 5000;

/** Plotly knows no time zones. */
function localTime(ms) {
  return new Date(ms - 60_000 * new Date(ms).getTimezoneOffset()).toISOString().slice(0, -1);
}

export class Trend {
  #id;
  #unit;
  #history = [];

  /** The `unit` has the axis's `scale` and `suffix`, and writes a `value` and a `yardstick` as text. */
  constructor(id, signal, unit) {
    this.#id = id;
    this.#unit = { scale: 1, suffix: "", ...unit };
    onRestyle(id, signal, () => this.#draw());
  }

  /** The `yardstick` is null if there is none. */
  add(value, yardstick) {
    const at = Date.now();
    if (at - this.#history.at(-1)?.at > GAP_MS) this.#history.push({ at, value: null, yardstick: null });
    this.#history = [...this.#history.filter((entry) => at - entry.at < KEPT_MS), { at, value, yardstick }];
    this.#draw();
  }

  #line(field, line) {
    const values = this.#history.map((entry) => entry[field]);
    const last = this.#history.length - 1;
    return {
      x: this.#history.map(({ at }) => localTime(at)),
      y: values.map((value) => value && value * this.#unit.scale),
      text: values.map((value) => (value === null ? "" : this.#unit[field](value))),
      mode: "lines+markers",
      line: { width: 2, ...line },
      marker: {
        size: this.#history.map((_, index) => (index === last ? 7 : 0)),
        opacity: 1,
        line: { width: 0 },
      },
      cliponaxis: false,
      hovertemplate: "%{text}<extra></extra>",
    };
  }

  #draw() {
    if (!this.#history.length) return;
    const end = this.#history.at(-1).at;
    const range = [Math.min(this.#history[0].at, end - LEAST_SHOWN_MS), end].map(localTime);
    const top =
      this.#unit.scale * Math.max(...this.#history.flatMap(({ value, yardstick }) => [value, yardstick]));
    const traces = [
      this.#line("yardstick", { color: color("hue-1"), dash: "dot" }),
      { ...this.#line("value", { color: color("hue-0") }), fill: "tonexty", fillcolor: color("hue-0", 0.08) },
    ];
    const time = { type: "date", range, tickformat: "%H:%M:%S", hoverformat: "%H:%M:%S", showgrid: false };
    const size = { range: [0, 1.15 * top || 1], ticksuffix: this.#unit.suffix };
    draw(this.#id, traces, {
      xaxis: axis({ ...time, nticks: 4, tickangle: 0, spikecolor: color("muted"), spikethickness: -1 }),
      yaxis: axis({ ...size, nticks: 5 }),
      dragmode: false,
      hovermode: "x unified",
      hoverlabel: { bgcolor: color("card"), bordercolor: color("line") },
    });
  }
}
