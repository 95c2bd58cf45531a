// The list of jobs. One that has succeeded opens to show its result.

import { get } from "./api.js";
import { element, span } from "./dom.js";
import { moment } from "./format.js";
import { resultView } from "./results.js";
import { bar, choice, onChoice, rowsOf, showRows, tag, twoLines } from "./rows.js";
import { pollList } from "./status.js";

const JOBS_MS = 2000;
// A result names every point, so a large one is fetched only on request.
const MOST_POINTS_UNASKED = 100_000;

let jobs = [];
let open = null; // the `id` and `view` of the result on show, and whether it was `chosen` by a click
let newestId = null;

function rowOf({ id, kind, status, progress, stream, created_at: createdAt, error }) {
  const cells = [tag(status), twoLines(`${kind} on ${stream ?? "supplied data"}`, moment(createdAt), id)];
  if (status !== "succeeded")
    return element(
      "li",
      "",
      ...cells,
      status === "running" ? bar(progress) : "",
      error ? span("whole quiet", error) : "",
    );
  const isOpen = id === open?.id;
  return element(
    "li",
    "",
    choice(id, isOpen, ...cells, span("quiet", isOpen ? "Hide" : "Result")),
    isOpen ? open.view.cloneNode(true) : "",
  );
}

const show = () => showRows("jobs", rowsOf(jobs, rowOf), "No jobs.");

async function openResult(job, signal, chosen) {
  const opened = { id: job.id, chosen, view: span("whole quiet", "Fetching the result…") };
  open = opened;
  show();
  try {
    opened.view = resultView(await get(`jobs/${job.id}/result`, signal), job);
  } catch (error) {
    opened.view = span("whole quiet", `The result could not be fetched: ${error.message}.`);
  }
  show();
}

export function watchJobs(signal) {
  onChoice("jobs", signal, (id) => {
    const job = jobs.find((each) => each.id === id);
    if (id !== open?.id) return openResult(job, signal, true);
    open = null;
    show();
  });
  pollList("jobs", signal, JOBS_MS, async () => {
    ({ jobs } = await get("jobs", signal));
    if (!jobs.some(({ id }) => id === open?.id)) open = null;
    show();
    // A new result opens by itself, unless the user is reading another.
    const newest = jobs.find(({ status }) => status === "succeeded");
    const isNew = newest && newest.id !== newestId;
    if (isNew && newest.points <= MOST_POINTS_UNASKED && !open?.chosen) openResult(newest, signal, false);
    newestId = newest?.id;
  });
}
