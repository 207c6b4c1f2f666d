// The settings last used with each file, job and changed example, which this browser remembers.

const STORE = "lossmap-recent";
const MOST = 50;

/** Each has the `key` and `label` of its source, and its `address`. The latest comes first. */
export const recentWork = () => JSON.parse(localStorage.getItem(STORE) ?? "[]");

const others = (key) => recentWork().filter((work) => work.key !== key);
const store = (list) => localStorage.setItem(STORE, JSON.stringify(list.slice(0, MOST)));

export const remember = (key, label, settings) =>
  store([{ key, label, address: String(settings) }, ...others(key)]);

export const forget = (key) => store(others(key));

export function recall(key) {
  const found = recentWork().find((work) => work.key === key);
  return found && new URLSearchParams(found.address);
}
