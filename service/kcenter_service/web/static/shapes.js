// SVG shapes at given pixels. Their classes give them their looks.

import { svg } from "./dom.js";

const at = (pixel) => pixel.map((value) => value.toFixed(1)).join(",");

/** Each symbol is drawn from its middle. The legend uses them too. */
const SYMBOLS = {
  point: "h0",
  site: "m-3.5,-3.5h7v7h-7z",
  outlier: "m-4,-4l8,8m0,-8l-8,8",
  worst: "m0,-7l7,7l-7,7l-7,-7z",
  witness: "m0,-6l5.5,10h-11z",
  proposed: "m-15,0a15,15 0 1 0 30,0a15,15 0 1 0 -30,0m9,0h12m-6,-6v12", // wide enough to go round a pin
  fixed: "m-5,-5h10v10h-10z",
  move: "m-7,0h14m-5,-4l5,4l-5,4",
  stray: "m-5,-6l11,6l-11,6z",
};

/** Many marks as one path, which is far quicker to draw than an element for each. */
export function marks(symbol, pixels, className = "") {
  return svg("path", {
    class: `${symbol} ${className}`,
    d: pixels.map((pixel) => `M${at(pixel)}${SYMBOLS[symbol]}`).join(""),
  });
}

export function lines(className, paths) {
  return svg("path", { class: className, d: paths.map((path) => `M${path.map(at).join("L")}`).join("") });
}

export const label = (className, [x, y], text) => svg("text", { class: className, x, y }, text);

const turned = (pixel, angle, attributes, ...children) =>
  svg(
    "g",
    { ...attributes, transform: `translate(${at(pixel)}) rotate(${(angle * 180) / Math.PI})` },
    ...children,
  );

export const pointer = (pixel, angle) => turned(pixel, angle, {}, marks("stray", [[0, 0]]));

/** It stops `shortPx` before its end, where a pin stands. A move that the pin would hide has only a head. */
export function arrow(attributes, from, to, shortPx) {
  const length = Math.hypot(to[0] - from[0], to[1] - from[1]) - shortPx;
  const head = [
    [length - 7, -4.5],
    [length, 0],
    [length - 7, 4.5],
  ];
  return turned(
    from,
    Math.atan2(to[1] - from[1], to[0] - from[0]),
    attributes,
    lines("move", [
      [
        [Math.min(0, length), 0],
        [length, 0],
      ],
      head,
    ]),
  );
}

export function pin(className, pixel, text, isSquare) {
  const half = text ? Math.max(11, 4 + 3.5 * text.length) : 4.5;
  const tall = text ? 11 : half;
  const body = svg("rect", {
    x: -half,
    y: -tall,
    width: 2 * half,
    height: 2 * tall,
    rx: isSquare ? 2 : tall,
  });
  return svg(
    "g",
    { class: `pin ${className}`, transform: `translate(${at(pixel)})` },
    body,
    label("", [0, 0], text),
  );
}
