// A row of buttons as one Tab stop, with the arrow keys moving along it.

const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export function makeToolbar(bar) {
  const buttons = () => [...bar.querySelectorAll("button:enabled")];
  const stopAt = (stop) => buttons().forEach((each) => (each.tabIndex = each === stop ? 0 : -1));
  const keepStop = () => stopAt(buttons().find(({ tabIndex }) => tabIndex === 0) ?? buttons()[0]);
  bar.addEventListener("focusin", ({ target }) => stopAt(target));
  bar.addEventListener("keydown", (event) => {
    if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const all = buttons();
    all.at((all.indexOf(event.target) + STEPS[event.key]) % all.length).focus();
  });
  new MutationObserver(keepStop).observe(bar, {
    childList: true,
    subtree: true,
    attributeFilter: ["disabled"],
  });
  keepStop();
}
