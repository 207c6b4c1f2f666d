"""Momentum beats plain descent along Rosenbrock's valley: a figure, an animation and a page to send."""

import matplotlib.pyplot as plt

import lossmap
from lossmap.plots import save_plot

race = {"learning_rate": 0.001, "steps": 1000, "start": {"x": -1.2, "y": 1}}
land = lossmap.compute(
    objective="(1 - x)^2 + 100*(y - x^2)^2",
    grid={"x": (-2, 2, 201), "y": (-1, 3, 201)},
    descent=[{"optimizer": "gd", **race}, {"optimizer": "momentum", **race}],
    polish=True,
)
print(land)

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5.5), layout="constrained")
land.plot(ax=left)
land.plot("steps", ax=right)
figure.savefig("rosenbrock.png")
save_plot(land, "rosenbrock.gif")
save_plot(land, "rosenbrock.html")
