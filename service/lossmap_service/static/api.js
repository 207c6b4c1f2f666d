// Calls to the public API.

import { askForKey, storedKey } from "./key.js";

/** Something to tell the user. Like the server's own, its message begins with the field it concerns. */
export class ShownError extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

/** The reply to `method` on `v1/path`. A `body` goes as JSON, unless it is a form. */
export async function call(method, path, options = {}) {
  const { body, signal } = options;
  const key = storedKey();
  const json = body !== undefined && !(body instanceof FormData);
  const headers = {
    ...(key && { Authorization: `Bearer ${key}` }),
    ...(json && { "Content-Type": "application/json" }),
  };
  const sent = json ? JSON.stringify(body) : body;
  let reply;
  try {
    reply = await fetch(`v1/${path}`, { ...options, method, headers, body: sent });
  } catch {
    signal?.throwIfAborted();
    throw new ShownError("The server does not answer. Check that it is still running.");
  }
  if (reply.ok) return reply;
  if (reply.status === 401) {
    if (key !== storedKey() || (await askForKey())) return call(method, path, options);
    throw new ShownError("This server needs a key. Press Compute to enter it.");
  }
  // A proxy in between may answer with something that is no problem document.
  const problem = await reply.json().catch(() => ({}));
  throw new ShownError(problem.detail ?? `The server answered with status ${reply.status}.`, problem.code);
}

export const post = async (path, body, signal) => (await call("POST", path, { body, signal })).json();
