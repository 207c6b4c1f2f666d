"""A peak on a background, fitted to points with error bars: a profile map with confidence contours."""

import matplotlib.pyplot as plt
import numpy as np

import lossmap

energy = np.linspace(100, 150, 51)
expected = 90 * np.exp(-((energy - 125) ** 2) / (2 * 2.0**2)) + 400 - 4 * (energy - 100)
points = {"energy": energy, "events": np.random.default_rng(1).poisson(expected), "error": np.sqrt(expected)}

# The height and the background are refitted at every cell, so the contours allow for them.
land = lossmap.compute(
    points,
    "height*exp(-(energy - mass)^2/(2*width^2)) + level + slope*energy",
    target="events",
    loss="chi2",
    sigma="error",
    grid={"mass": None, "width": None},
    profile=["height", "level", "slope"],
    descent=[],
)
print(land)

figure, (left, right) = plt.subplots(1, 2, figsize=(13, 5.5), layout="constrained")
land.plot(ax=left)
land.plot("fit", ax=right)
figure.savefig("peak.png")
