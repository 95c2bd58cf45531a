// Follows the change feed. EventSource cannot send a token, so this reads the events itself.

import { parse, request, streamPath } from "./api.js";
import { repeat } from "./repeat.js";

// Resuming loses nothing, and replaces a connection that has died without a sign.
const CONNECTION_MS = 60_000;
const RETRY_MS = 1000;

function fieldsOf(message) {
  const matches = message.split("\n").map((line) => /^(\w+): (.*)$/s.exec(line));
  return Object.fromEntries(matches.filter(Boolean).map((match) => match.slice(1)));
}

async function* messagesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const messages = (rest + chunk.value).split("\n\n");
    rest = messages.pop();
    yield* messages.map(fieldsOf);
  }
}

/**
 * Calls `on.change` for each change, and `on.gap` when some were missed, as after a restart.
 * `on.trouble` gets the error when a connection cannot be made, and null when one is.
 */
export function followChanges(name, signal, on) {
  let lastId = "";
  const connect = async () => {
    const options = { headers: { "last-event-id": lastId }, patienceMs: CONNECTION_MS };
    try {
      return await request(streamPath(name, "changes"), signal, options);
    } catch (error) {
      if (!signal.aborted) on.trouble(error);
      throw error;
    }
  };
  repeat(signal, RETRY_MS, async () => {
    const response = await connect();
    on.trouble(null);
    for await (const { event, id, data } of messagesOf(response)) {
      signal.throwIfAborted();
      if (event === "change") on.change(parse(data));
      if (event === "snapshot" && lastId) on.gap();
      lastId = id || lastId;
    }
  });
}
