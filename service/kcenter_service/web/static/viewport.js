// The part of the plane on show, and where its points fall on the screen.

const ROOM = 1.2;
const EMPTIEST = 0.7;

const width = ([low, high]) => high - low;

function extent(xys, axis) {
  const values = xys.map((xy) => xy[axis]);
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

/** `middle` is in the plane's units, `size` in pixels, and `scale` is pixels per unit. */
export class Viewport {
  constructor(middle, scale, size) {
    Object.assign(this, { middle, scale, size });
  }

  /** One that holds all of `xys`. It is the `earlier` if that will do, so as not to follow every tremor. */
  static around(xys, size, leastSpan, earlier) {
    const ranges = [extent(xys, 0), extent(xys, 1)];
    const spans = ranges.map((range) => Math.max(width(range), leastSpan ?? 0));
    const scale = Math.min(
      ...spans.map((span, axis) => size[axis] / (ROOM * (spans.some(Boolean) ? span : 2))),
    );
    const kept = earlier?.resized(size);
    if (kept?.scale > EMPTIEST * scale && kept.scale < ROOM * scale && xys.every((xy) => kept.holds(xy, 12)))
      return kept;
    return new Viewport(
      ranges.map(([low, high]) => (low + high) / 2),
      scale,
      size,
    );
  }

  toPixel([x, y]) {
    return [
      this.size[0] / 2 + (x - this.middle[0]) * this.scale,
      this.size[1] / 2 - (y - this.middle[1]) * this.scale,
    ];
  }

  fromPixel([left, top]) {
    return [
      this.middle[0] + (left - this.size[0] / 2) / this.scale,
      this.middle[1] - (top - this.size[1] / 2) / this.scale,
    ];
  }

  holds(xy, marginPx = 0) {
    return this.toPixel(xy).every((pixel, axis) => marginPx <= pixel && pixel <= this.size[axis] - marginPx);
  }

  /** Of x, and of y. */
  get ranges() {
    return this.middle.map((middle, axis) =>
      [-1, 1].map((side) => middle + (side * this.size[axis]) / 2 / this.scale),
    );
  }

  resized(size) {
    return new Viewport(this.middle, this.scale, size);
  }

  /** Magnified by `factor`, with what was at the pixel `from` now at the pixel `to`. */
  moved(from, to, factor) {
    const held = this.fromPixel(from);
    const offset = new Viewport([0, 0], this.scale * factor, this.size).fromPixel(to);
    return new Viewport([held[0] - offset[0], held[1] - offset[1]], this.scale * factor, this.size);
  }
}
