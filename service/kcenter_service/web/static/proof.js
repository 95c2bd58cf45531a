// While the reader wants them, fetches the witnesses that prove the lower bound.

import { get, streamPath } from "./api.js";
import { byId, say } from "./dom.js";
import { counted, lowerBound } from "./format.js";
import { repeat } from "./repeat.js";

const PROOF_MS = 3000;

function explain({ witnesses, radius, k }, metric) {
  if (!witnesses.length) return "There is no proof to show at the moment.";
  return (
    `With this stream's settings, even the ${counted(witnesses.length, "witness", "witnesses")} alone ` +
    `cannot be served by ${counted(k, "centre")} with a radius below ${lowerBound(radius, metric)}.`
  );
}

export function offerProof({ name, mode, metric }, signal, onWitnesses) {
  const box = Object.assign(byId("proof"), { checked: false });
  let showing = new AbortController();
  const show = (witnesses, note) => {
    onWitnesses(witnesses);
    say("proof-note", note);
  };
  const toggle = () => {
    showing.abort();
    showing = new AbortController();
    show([], box.checked ? "Looking for witnesses…" : "");
    if (!box.checked) return;
    const wanted = AbortSignal.any([signal, showing.signal]);
    const step = async () => {
      const { certificate } = await get(streamPath(name, "centers?certificate=true"), wanted);
      show(
        certificate.witnesses.map((id, index) => ({ id, coords: certificate.coords[index] })),
        explain(certificate, metric),
      );
    };
    repeat(wanted, PROOF_MS, step, (error) => show([], `The proof could not be fetched: ${error.message}.`));
  };
  byId("proof-switch").hidden = mode === "compact";
  say("proof-note", "");
  box.addEventListener("change", toggle, { signal });
}
