// Turns the mouse, the wheel, fingers and keys into movements of the picture.

import { mean, norm, plus } from "./vectors.js";

const TAP_PX = 5;
const STEP_PX = 60;
const KEY_ZOOMS = { "+": 2, "=": 2, "-": 0.5 };
const KEY_STEPS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const apart = (a, b) => norm(plus(a, b, -1));

function pixelOf(node, { clientX, clientY }) {
  const { left, top } = node.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

/** One pointer drags, two pinch, and one that has hardly moved taps. */
function followPointers(node, on, { move, tap, hover }) {
  const held = new Map();
  let dragging = false;
  const spread = (pixels) => (pixels.length === 2 && apart(...pixels)) || 1;
  on("pointerdown", (event) => {
    if (event.button !== 0) return;
    node.setPointerCapture(event.pointerId);
    held.set(event.pointerId, pixelOf(node, event));
    dragging = held.size > 1;
  });
  on("pointermove", (event) => {
    const pixel = pixelOf(node, event);
    if (!held.has(event.pointerId)) return hover(pixel);
    dragging ||= apart(pixel, held.get(event.pointerId)) > TAP_PX;
    if (!dragging) return;
    const before = [...held.values()];
    const after = [...held.set(event.pointerId, pixel).values()];
    move(mean(before), mean(after), spread(after) / spread(before));
  });
  on("pointerup", (event) => held.delete(event.pointerId) && !dragging && tap(pixelOf(node, event)));
  on("pointercancel", (event) => held.delete(event.pointerId));
  on("pointerleave", (event) => event.pointerType === "mouse" && hover(null));
}

function onKey(event, { move, zoom, showAll }) {
  const { key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key in KEY_ZOOMS) zoom(KEY_ZOOMS[key]);
  else if (key in KEY_STEPS) move([0, 0], plus([0, 0], KEY_STEPS[key], STEP_PX), 1);
  else if (key === "0" || key === "Escape") showAll();
  else return;
  event.preventDefault();
}

/** The actions are `move(from, to, factor)`, `zoom(factor)`, `showAll()`, `tap(pixel)` and `hover(pixel)`. */
export function listenForGestures(node, signal, actions) {
  const on = (type, listener) => node.addEventListener(type, listener, { signal, passive: false });
  followPointers(node, on, actions);
  // On the parent, so that the keys also work while a zoom button has the focus.
  node.parentElement.addEventListener("keydown", (event) => onKey(event, actions), { signal });
  on("wheel", (event) => {
    event.preventDefault();
    const pixel = pixelOf(node, event);
    const turned = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : 30 * event.deltaY;
    actions.move(pixel, pixel, 2 ** (-turned / 240));
  });
}
