// Says whether what the page shows is current, and if not, why.

import { Problem } from "./api.js";
import { byId, say } from "./dom.js";

const troubles = new Map();

/** Each source of data reports for itself. Without a `trouble`, it is well. */
export function report(source, trouble) {
  troubles.set(source, trouble);
  const worst = [...troubles.values()].find(Boolean);
  byId("status").classList.toggle("live", !worst);
  say("status", worst?.label ?? "Live");
  say("notice", worst?.detail ?? "");
}

export function troubleOf(error) {
  if (!(error instanceof Problem)) {
    return { label: "Offline", detail: `No answer from the service (${error.message}). Trying again.` };
  }
  return { label: "Waiting", detail: `The service cannot answer: ${error.message}. Trying again.` };
}
