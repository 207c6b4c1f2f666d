// The button that plays the descents, slowly at first, where most happens.

import { button } from "./dom.js";

const MOST_MILLISECONDS = 6000;
const STEP_MILLISECONDS = 300;

export class Player {
  #run = null;

  /** `showStep(step)` draws the paths so far, and `showAll()` follows the last step or a press of Stop. */
  constructor(showStep, showAll) {
    Object.assign(this, { showStep, showAll });
    this.button = button("Play", () => (this.#run ? this.#finish() : this.#play()));
    Object.assign(this.button, { className: "play", title: "Play the descents" });
  }

  open(tracks) {
    this.stop();
    this.last = Math.max(0, ...tracks.map(({ step }) => step.at(-1)));
    this.button.hidden = !this.last;
  }

  get isPlaying() {
    return this.#run !== null;
  }

  stop() {
    this.#run = null;
    this.button.textContent = "Play";
  }

  async #play() {
    const run = (this.#run = { start: performance.now() });
    const length = Math.min(MOST_MILLISECONDS, STEP_MILLISECONDS * (this.last + 1));
    this.button.textContent = "Stop";
    for (let share = 0, shown; share < 1; share = (performance.now() - run.start) / length) {
      const step = Math.floor((this.last + 2) ** share) - 1;
      if (step !== shown) await this.showStep((shown = step));
      await new Promise(requestAnimationFrame);
      if (this.#run !== run) return;
    }
    this.#finish();
  }

  #finish() {
    this.stop();
    this.showAll();
  }
}

/** A track's parameters and loss at a step, or at its end if that came sooner. */
export function stateAt({ step: steps, params, loss }, step) {
  const reached = steps.findLastIndex((each) => each <= step);
  const point = Math.max(0, reached);
  const values = Object.entries(params).map(([name, path]) => [name, path[point]]);
  return { params: Object.fromEntries(values), loss: loss[point] };
}
