// Arithmetic on arrays of numbers.

export const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);

export const norm = (a) => Math.hypot(...a);

export const scaled = (a, factor) => a.map((value) => value * factor);

/** a + factor × b */
export const plus = (a, b, factor = 1) => a.map((value, axis) => value + factor * b[axis]);

export const unit = (a) => scaled(a, 1 / (norm(a) || 1));

export const mean = (vectors) =>
  scaled(
    vectors.reduce((a, b) => plus(a, b)),
    1 / vectors.length,
  );

/** `steps` equal steps from `first` to `last`, with both ends. */
export function spaced(first, last, steps) {
  return Array.from({ length: steps + 1 }, (_, step) => first + ((last - first) * step) / steps);
}
