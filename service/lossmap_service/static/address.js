// The settings in the page's address. They follow the `#`, so the server never sees them.

// Browsers refuse too many changes of the address, so a burst is followed by one in every gap.
const [BURST, GAP] = [40, 250];
let waiting = null;
let recentChanges = 0;

export const readAddress = () => new URLSearchParams(waiting ?? location.hash.slice(1));

function flush() {
  if (waiting) history.replaceState(null, "", `#${waiting}`);
  waiting = null;
}

function flushSparingly() {
  if (!waiting || recentChanges >= BURST) return;
  flush();
  recentChanges += 1;
  setTimeout(() => {
    recentChanges -= 1;
    flushSparingly();
  }, recentChanges * GAP);
}

/** An edit changes the present entry of the history. */
export function replaceAddress(settings) {
  if (String(settings) === String(readAddress())) return;
  waiting = settings;
  flushSparingly();
}

/** Another source gets an entry of its own, so that Back returns to the one before. */
export function pushAddress(settings) {
  flush();
  if (String(settings) !== String(readAddress())) history.pushState(null, "", `#${settings}`);
}

export function currentLink() {
  flush();
  return location.href;
}

/** Call `onSettings` now, after Back or Forward, and when a link is pasted in. */
export function watchAddress(onSettings) {
  addEventListener("popstate", () => {
    waiting = null;
    onSettings(readAddress());
  });
  onSettings(readAddress());
}
