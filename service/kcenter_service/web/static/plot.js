// What the charts share. Plotly reads its texts as markup, so it is given only numbers of ours.

import { byId } from "./dom.js";

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };

const style = getComputedStyle(document.body);

export function color(name, opacity = 1) {
  const hex = style.getPropertyValue(`--${name}`).trim();
  return `rgba(${[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16))},${opacity})`;
}

export function axis(options) {
  // Other formats of exponents need inline styles, which the page's policy forbids.
  const ticks = { exponentformat: "e", minexponent: 6, ticklabelstandoff: 6 };
  return { gridcolor: color("grid"), zeroline: false, automargin: true, ...ticks, ...options };
}

export function draw(id, traces, layout) {
  const { clientWidth: width, clientHeight: height } = byId(id);
  const shared = {
    width,
    height,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: style.fontFamily, size: 11, color: color("muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
  };
  Plotly.react(id, traces, { ...shared, ...layout }, CONFIG);
}

/** Calls `redraw` whenever the plot's size or the colour scheme changes. */
export function onRestyle(id, signal, redraw) {
  const observer = new ResizeObserver(() => byId(id).clientWidth && redraw());
  observer.observe(byId(id));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw, { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    Plotly.purge(id);
  });
}
