// The settings in the page's address. They follow the `#`, so the server never sees them.

const LEAST_GAP = 250; // Milliseconds. Browsers refuse to change the address too often.
let waiting = null;
let resting = false;

export const readAddress = () => new URLSearchParams(waiting ?? location.hash.slice(1));

function flush() {
  if (waiting) history.replaceState(null, "", `#${waiting}`);
  waiting = null;
}

/** An edit changes the present entry of the history. */
export function replaceAddress(settings) {
  if (String(settings) === String(readAddress())) return;
  waiting = settings;
  if (resting) return;
  flush();
  resting = true;
  setTimeout(() => {
    resting = false;
    flush();
  }, LEAST_GAP);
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
  // Before a click or a key can leave the page.
  for (const type of ["pointerdown", "keydown", "blur", "beforeunload"]) addEventListener(type, flush);
  onSettings(readAddress());
}
