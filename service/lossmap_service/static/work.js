// Getting a request computed: at once when it is quick, else as a job that reports its progress.

import { Refusal, ShownError, call, get, post } from "./api.js";
import { showProgress, sleep } from "./status.js";

const JOB_SECONDS = 1;

/** The page's own jobs: the request's text for one that is done, and else null. */
const own = new Map();
let computing = 0;

export const isOwnJob = (id) => own.has(id);

function discard(id) {
  own.delete(id);
  call("DELETE", `jobs/${id}`, { keepalive: true }).catch(() => {});
}

addEventListener("pagehide", () => [...own.keys()].forEach(discard));

/** The last estimate. It holds for any ranges, starts and rates, which saves most gestures a round trip. */
let estimate = {};

async function secondsFor(request, signal) {
  const size = JSON.stringify({
    ...request,
    grid: request.grid.map(({ start, stop, ...axis }) => ({ ...axis, ranged: start < stop })),
    descent: request.descent?.map(({ start, learning_rate: rate, ...run }) => ({
      ...run,
      hasRate: rate > 0,
    })),
  });
  if (estimate.size !== size) estimate = { ...(await post("estimates", request, signal)), size };
  return estimate.seconds;
}

/** The reply to `request` in `format`. Aborting `signal` stops the work on the server too. */
export async function compute(request, format, signal) {
  computing += 1;
  try {
    return await fetchReply(request, format, signal);
  } finally {
    // The last job stays, so that a download need not compute it again. Earlier ones may still be read.
    if (--computing === 0) [...own.keys()].slice(0, -1).forEach(discard);
  }
}

async function fetchReply(request, format, signal) {
  const text = JSON.stringify(request);
  let id = [...own.keys()].find((each) => own.get(each) === text);
  if (!id) {
    try {
      if ((await secondsFor(request, signal)) < JOB_SECONDS)
        return await post(`landscapes?format=${format}`, request, signal);
    } catch (error) {
      if (error.code !== "too_slow") throw error;
    }
    id = await runJob(request, signal);
    own.set(id, text);
  }
  try {
    return await get(`jobs/${id}/result?format=${format}`, signal);
  } catch (error) {
    if (error.code === "not_found") own.delete(id);
    throw error;
  }
}

async function runJob(request, signal) {
  // The submission is never aborted: the job would run on, with its id unknown.
  const { id } = await post("jobs", request);
  own.set(id, null);
  try {
    await awaitJob(id, signal);
    return id;
  } catch (error) {
    discard(id);
    throw error;
  }
}

/** Follow a job until it is done. */
export async function awaitJob(id, signal) {
  for (;;) {
    const job = await get(`jobs/${encodeURIComponent(id)}`, signal);
    if (job.status === "done") return;
    if (job.status === "failed") throw new Refusal(job.error.detail, { code: job.error.code });
    if (job.status === "cancelled") throw new ShownError("The job was cancelled on the server.");
    showProgress(job);
    await sleep(200);
  }
}
