"""Why unscaled heights make gradient descent crawl, and how centring them cures it."""

import matplotlib.pyplot as plt
import numpy as np

import lossmap

generator = np.random.default_rng(0)
height = generator.normal(66, 4, 500)
people = {"height": height, "weight": 7.7 * height - 350 + generator.normal(0, 12, 500)}
from_zero = [{"start": {"a": 0, "b": 0}, "steps": 200, "tolerance": 1e-6}]

raw = lossmap.compute(
    people,
    "a + b*height",
    target="weight",
    grid={"a": (-500, 100, 301), "b": (-1, 11, 301)},
    descent=from_zero,
)
print(*(note.message for note in raw.notes if note.code == "ill_conditioned"))

centred = lossmap.compute(
    people,
    "a + b*(height - 66)/4",
    target="weight",
    grid={"a": (-20, 280, 301), "b": (-120, 180, 301)},
    descent=from_zero,
)

figure, panels = plt.subplots(1, 2, figsize=(13, 5.5), layout="constrained")
for name, land, panel in zip(("As measured", "Centred"), (raw, centred), panels, strict=True):
    run = land.descent[0]
    print(f"{name}: {run.status} after {run.step[-1]} steps, at a loss of {run.loss[-1]:.1f}")
    land.plot(ax=panel)
figure.savefig("crawl.png")
