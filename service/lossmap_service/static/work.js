// Getting a request computed: at once when it is quick, else as a job that reports its progress.

import { ShownError, call, post } from "./api.js";

const JOB_SECONDS = 1;

/** The last job that finished, kept so that a download need not compute it again. */
let kept = null;

const discard = (id) => call("DELETE", `jobs/${id}`, { keepalive: true }).catch(() => {});
const running = new Set();

/** The last estimate. It holds for any ranges, so a zoom saves the round trip. */
let estimate = {};

async function secondsFor(request, signal) {
  const size = JSON.stringify({
    ...request,
    grid: request.grid.map(({ start, stop, ...axis }) => ({ ...axis, ranged: start < stop })),
  });
  if (estimate.size !== size) estimate = { ...(await post("estimates", request, signal)), size };
  return estimate.seconds;
}

addEventListener("pagehide", () => {
  [...running, ...(kept ? [kept.id] : [])].forEach(discard);
  kept = null;
});

/** The reply to `request` in `format`. Aborting `signal` stops the work on the server too. */
export async function compute(request, format, signal, onProgress) {
  const text = JSON.stringify(request);
  if (kept?.text !== text) {
    const seconds = await secondsFor(request, signal);
    try {
      if (seconds < JOB_SECONDS)
        return await call("POST", `landscapes?format=${format}`, { body: request, signal });
    } catch (error) {
      if (error.code !== "too_slow") throw error;
    }
    const id = await runJob(request, signal, onProgress);
    if (kept) discard(kept.id);
    kept = { id, text };
  }
  try {
    return await call("GET", `jobs/${kept.id}/result?format=${format}`, { signal });
  } catch (error) {
    if (error.code === "not_found") kept = null;
    throw error;
  }
}

async function runJob(request, signal, onProgress) {
  // The submission is never aborted: the job would run on, with its id unknown.
  let job = await post("jobs", request);
  running.add(job.id);
  try {
    while (job.status === "queued" || job.status === "running") {
      signal.throwIfAborted();
      onProgress(job);
      await new Promise((resolve) => setTimeout(resolve, 200));
      job = await (await call("GET", `jobs/${job.id}`, { signal })).json();
    }
    signal.throwIfAborted();
    if (job.status !== "done")
      throw new ShownError(job.error?.detail ?? "The job was cancelled on the server.");
    return job.id;
  } catch (error) {
    discard(job.id);
    throw error;
  } finally {
    running.delete(job.id);
  }
}
