// The picture of a stream. It follows the served points until the reader zooms or moves it.

import { byId, fill, say } from "./dom.js";
import { asText, count, position } from "./format.js";
import { listenForGestures } from "./gestures.js";
import { layersOf, straysOf } from "./layers.js";
import { showLegend } from "./legend.js";
import { projectionOf } from "./projection.js";
import { sceneOf, servedPositions } from "./scene.js";
import { Tiles } from "./tiles.js";
import { norm, plus } from "./vectors.js";
import { Viewport } from "./viewport.js";

const REACH_PX = 13;
const ZOOM_LIMITS = [1e-4, 1e6];

function describe([place, ...others], sample) {
  const { id, role, slot, fixed, coords } = place;
  const what = role === "centre" ? `${fixed ? "fixed " : ""}centre ${slot}` : role;
  const parts = [
    what,
    id !== null && asText(id),
    position(coords, sample),
    others.length && `and ${count(others.length)} more`,
  ];
  return parts.filter(Boolean).join(" · ");
}

export class Scatter {
  #node = byId("scatter");
  #overlays = { moves: [], witnesses: [], proposal: null, selected: null };
  #sample;
  #projection;
  #scene;
  #tiles;
  #hasTiles;
  #signal;
  #fitted; // the viewport that holds the served points
  #chosen = null; // the reader's own

  /** `onSelect` is given the slot of a centre that is tapped, or null. */
  constructor(baseMap, signal, onSelect) {
    this.#signal = signal;
    this.#tiles = new Tiles(baseMap);
    this.#hasTiles = Boolean(baseMap.tiles);
    say("pointed", "");
    const actions = {
      move: (from, to, factor) => this.#move(from, to, factor),
      zoom: (factor) => this.#move(this.#middlePixel, this.#middlePixel, factor),
      showAll: () => this.#showAll(),
      hover: (pixel) => this.#pointAt(pixel),
      tap: (pixel) => onSelect(this.#pointAt(pixel)?.slot ?? null),
    };
    listenForGestures(this.#node, signal, actions);
    byId("fit").addEventListener("click", actions.showAll, { signal });
    byId("zoom-in").addEventListener("click", () => actions.zoom(2), { signal });
    byId("zoom-out").addEventListener("click", () => actions.zoom(0.5), { signal });
    const observer = new ResizeObserver(() => this.#lay());
    observer.observe(byId("frame"));
    signal.addEventListener("abort", () => observer.disconnect());
  }

  show(sample, moves) {
    this.#sample = sample;
    this.overlay({ moves });
  }

  /** Replaces any of the `moves`, the `witnesses`, the `proposal` and the `selected` slot. */
  overlay(changes) {
    Object.assign(this.#overlays, changes);
    this.#lay();
  }

  /** Moves the picture to a centre, unless it is in view. */
  reveal(slot) {
    const center = this.#scene.centers.find((each) => each.slot === slot);
    if (center && !this.#viewport.holds(center.xy))
      this.#move(this.#viewport.toPixel(center.xy), this.#middlePixel, 1);
  }

  /** The part that the reader has zoomed to, as the sample's `window` parameter. */
  get window() {
    return this.#chosen ? this.#projection.slabs(this.#chosen.ranges).join(";") : "";
  }

  get #viewport() {
    return this.#chosen ?? this.#fitted;
  }

  get #middlePixel() {
    return this.#viewport.size.map((length) => length / 2);
  }

  #move(from, to, factor) {
    const zoom = this.#viewport.scale / this.#fitted.scale;
    const allowed = Math.max(ZOOM_LIMITS[0], Math.min(zoom * factor, ZOOM_LIMITS[1])) / zoom;
    this.#chosen = this.#viewport.moved(from, to, allowed);
    this.#draw();
  }

  #showAll() {
    this.#node.focus({ preventScroll: true }); // "Show all" is about to hide, and would lose the focus
    this.#chosen = null;
    this.#lay();
  }

  /** Names the place at a pixel, and returns it. A centre wins over the points beneath it. */
  #pointAt(pixel) {
    const { centers, worst, outliers, proposed, witnesses, sites, points } = this.#scene;
    const target = (place) => ({ places: [place], pixel: this.#viewport.toPixel(place.xy) });
    const gap = (each) => norm(plus(each.pixel, pixel, -1));
    const nearest = (targets) =>
      targets.filter((each) => gap(each) < REACH_PX).sort((a, b) => gap(a) - gap(b))[0];
    const ranks = [centers, [...worst, ...outliers, ...proposed, ...witnesses], [...sites, ...points]];
    const found =
      pixel &&
      [straysOf(this.#scene, this.#viewport), ...ranks.map((places) => places.map(target))]
        .map(nearest)
        .find(Boolean);
    say("pointed", found ? describe(found.places, this.#sample) : "");
    return found?.places[0];
  }

  #lay() {
    const size = [byId("frame").clientWidth, byId("frame").clientHeight];
    // A hidden frame has no size. In a tiny window, as during a full-page screenshot, it has no height.
    if (!this.#sample || size.includes(0) || this.#signal.aborted) return;
    if (this.#chosen) this.#chosen = this.#chosen.resized(size);
    else this.#fit(size);
    this.#scene = sceneOf(this.#sample, this.#overlays, this.#projection);
    this.#draw();
  }

  #fit(size) {
    const { points, answer } = this.#sample;
    const served = servedPositions(this.#sample);
    this.#projection = projectionOf(this.#sample, served, this.#hasTiles, this.#projection);
    const { project, outline, leastSpan } = this.#projection;
    // A compact stream's circles stand in for its points.
    const rims =
      points || !outline ? [] : served.flatMap((center) => outline(center, answer.radius).lines.flat());
    this.#fitted = Viewport.around([...served.map(project), ...rims], size, leastSpan, this.#fitted);
  }

  #draw() {
    const viewport = this.#viewport;
    byId("fit").hidden = !this.#chosen;
    this.#node.classList.toggle("zoomed", Boolean(this.#chosen));
    this.#tiles.show(this.#projection.tiled ? viewport : null);
    fill(this.#node, layersOf(this.#scene, this.#projection, viewport, this.#overlays.selected));
    showLegend(this.#sample, this.#scene, this.#projection, straysOf(this.#scene, viewport));
  }
}
