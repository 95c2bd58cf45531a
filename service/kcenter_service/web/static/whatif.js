// Asks for a plan with another k and its neighbours, and offers each for the picture. Nothing moves.

import { get, streamPath } from "./api.js";
import { byId, element, fill, say, span } from "./dom.js";
import { count, counted, lowerBound, streamTime, upperBound } from "./format.js";
import { bar, choice, onChoice } from "./rows.js";

const NEIGHBOURS = 2;

function rowOf(option, { options, metric }, chosen) {
  const { k, radius, lower_bound: bound } = option;
  const widest = Math.max(...options.map((each) => each.radius)) || 1;
  const cells = [
    span("k", `k = ${count(k)}`),
    span("reach", upperBound(radius, metric)),
    span("line quiet", `best ≥ ${lowerBound(bound, metric)}`),
    bar(radius / widest),
  ];
  return element("li", "", choice(k, option === chosen, ...cells));
}

export function offerWhatIf(stream, signal, onProposal) {
  const input = Object.assign(byId("what-if-k"), { value: stream.k });
  const button = Object.assign(byId("what-if").querySelector("button"), { disabled: false });
  let plan = { options: [] };
  let chosen = null;
  const choose = (k) => {
    chosen = plan.options.find((option) => option.k === k) ?? null;
    fill(
      byId("options"),
      plan.options.map((option) => rowOf(option, plan, chosen)),
    );
    onProposal(chosen);
  };
  const ask = async (event) => {
    event.preventDefault();
    const k = input.valueAsNumber;
    const range = `${Math.max(1, k - NEIGHBOURS)}:${Math.min(k + NEIGHBOURS, input.max)}`;
    button.disabled = true;
    say("what-if-note", "Searching…");
    try {
      plan = await get(streamPath(stream.name, `plan?k=${range}`), signal);
      const basis = `For the ${counted(plan.live_points, "point")} live at ${streamTime(plan.as_of, stream)}.`;
      say("what-if-note", `${basis} Choose a row to draw it, and again to clear it.`);
    } catch (error) {
      if (signal.aborted) return;
      plan = { options: [] };
      say("what-if-note", `No plan: ${error.message}.`);
    }
    button.disabled = false;
    choose(k);
  };
  byId("what-if-card").hidden = stream.mode === "compact";
  fill(byId("options"), []);
  say(
    "what-if-note",
    "See the radius that more or fewer centres would give, and where they would stand. The stream's own centres do not move.",
  );
  byId("what-if").addEventListener("submit", ask, { signal });
  onChoice("options", signal, (k) => choose(Number(k) === chosen?.k ? null : Number(k)));
}
