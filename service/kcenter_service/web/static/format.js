// Numbers, times and users' values as short text.

export const count = (value) => value.toLocaleString("en");

export const counted = (value, noun, plural = `${noun}s`) => `${count(value)} ${value === 1 ? noun : plural}`;

/** Three digits, or all those before the point. */
export function amount(value, roundingMode = "halfExpand") {
  const size = Math.abs(value);
  const notation = size >= 1e9 || (size > 0 && size < 1e-4) ? "scientific" : "standard";
  const digits =
    notation === "standard" && size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  const cleaned = Number(value.toPrecision(10)); // so that 20.00000000002 is not rounded up to 20.1
  return cleaned.toLocaleString("en", { notation, roundingMode, ...digits }).toLowerCase();
}

export function distance(value, metric, roundingMode) {
  const inUnits = (size) => amount(value / size, roundingMode);
  if (metric === "haversine") return value < 1000 ? `${inUnits(1)} m` : `${inUnits(1000)} km`;
  return metric === "cosine" ? `${inUnits(1)} rad` : inUnits(1);
}

// A radius is rounded up and a lower bound down, so that what is shown is still true.
export const upperBound = (value, metric) => distance(value, metric, "ceil");
export const lowerBound = (value, metric) => distance(value, metric, "floor");

export const AMONG = { points: "on points", anywhere: "anywhere", sites: "on sites" };

export function bytes(value) {
  const power = Math.floor(Math.log2(Math.max(value, 1)) / 10);
  return `${amount(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function place([lon, lat], decimals = 4) {
  const degrees = (value, sides) => `${Math.abs(value).toFixed(decimals)}°${sides[Number(value < 0)]}`;
  return `${degrees(lat, "NS")}, ${degrees(lon, "EW")}`;
}

/** Folded coordinates are not the stream's own, so they are not shown. */
export function position(coords, { metric, folded }) {
  if (folded || !coords) return "";
  if (metric === "haversine") return place(coords);
  const shown = coords.slice(0, 4).map((value) => Number(value.toPrecision(7)));
  return `(${shown.join(", ")}${coords.length > shown.length ? ", …" : ""})`;
}

/** With a `timeZone`, or on another day than today, it has its date. */
export function moment(seconds, timeZone) {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(date.getTime())) return amount(seconds); // an event clock may be off the calendar
  if (!timeZone && date.toDateString() === new Date().toDateString()) return date.toLocaleTimeString("en-GB");
  return date.toLocaleString("en-GB", {
    dateStyle: "medium",
    timeStyle: timeZone ? "long" : "medium",
    timeZone,
  });
}

/** A time on a stream's clock. A replay's is in the zone of its events, not the reader's. */
export const streamTime = (seconds, { clock, timezone }) =>
  moment(seconds, clock === "event" ? (timezone ?? "UTC") : undefined);

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
