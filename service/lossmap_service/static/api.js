// Calls to the public API.

import { askForKey, storedKey } from "./key.js";

/**
 * Something to tell the user, in the page's own words. It may have the `input` that it concerns, `offers` of
 * `[label, action]` that would mend it, and `isPassing` where trying again may be enough.
 */
export class ShownError extends Error {
  constructor(message, details) {
    super(message);
    Object.assign(this, details);
  }
}

/** The server's refusal, with its `code`. The message is in the API's words, and begins with a field. */
export class Refusal extends ShownError {}

/** The reply to `method` on `v1/path`, as parsed JSON or a blob. A `body` goes as JSON, unless it is a form. */
export async function call(method, path, options = {}) {
  const { body, signal } = options;
  const key = storedKey();
  const json = body !== undefined && !(body instanceof FormData);
  const headers = {
    ...(key && { Authorization: `Bearer ${key}` }),
    ...(json && { "Content-Type": "application/json" }),
  };
  const sent = json ? JSON.stringify(body) : body;
  let reply, content;
  try {
    reply = await fetch(`v1/${path}`, { ...options, method, headers, body: sent });
    const isJson = reply.status !== 204 && reply.headers.get("Content-Type")?.includes("json");
    content = await (isJson ? reply.json() : reply.blob());
  } catch {
    signal?.throwIfAborted();
    throw new ShownError("The server does not answer. Check that it is still running.", { isPassing: true });
  }
  if (reply.ok) return content;
  if (reply.status === 401) {
    if (key !== storedKey() || (await askForKey())) return call(method, path, options);
    throw new ShownError("This server needs a key.", { isPassing: true });
  }
  // A proxy in between may answer with something that is no problem document.
  const { detail = `The server answered with status ${reply.status}.`, code } = content;
  throw new Refusal(detail, { code, isPassing: reply.status === 429 || reply.status >= 500 });
}

export const get = (path, signal) => call("GET", path, { signal });
export const post = (path, body, signal) => call("POST", path, { body, signal });
