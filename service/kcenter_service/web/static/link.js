// The stream that the page's address names after its #.

const STREAM_NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$/;

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Has a `name`, or the `malformed` text that stands in its place, or neither. */
export function readLink() {
  const text = decoded(location.hash.slice(1));
  if (!text) return {};
  return STREAM_NAME.test(text) ? { name: text } : { malformed: text };
}
