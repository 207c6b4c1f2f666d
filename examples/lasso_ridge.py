"""Why lasso gives exact zeros and ridge does not: the squared error's contours first touch a corner."""

import matplotlib.pyplot as plt
import numpy as np

import lossmap

random = np.random.default_rng(4)
x1, noise = random.normal(size=(2, 80))
x2 = 0.5 * x1 + 0.85 * noise
data = {"x1": x1, "x2": x2, "y": 2 * x1 + 0.5 * x2 + random.normal(0, 0.7, 80)}
grid = {"w_x1": (-1.6, 3, 116), "w_x2": (-2.2, 2.4, 116)}


def fit(**fields):
    return lossmap.compute(data, "linear", grid=grid, profile="rest", descent=[], **fields)


def weights(land):
    return np.array([land.best_params[name] for name in grid])


plain = fit()
lasso, ridge = fit(penalty={"l1": 2.0}, polish=True), fit(penalty={"l2": 1.0}, polish=True)
figure, panels = plt.subplots(2, 2, figsize=(12.5, 12.5), layout="constrained")
turn = np.linspace(0, 2 * np.pi, 361)
circle = np.array([np.cos(turn), np.sin(turn)])
for (above, below), name, land, norm in zip(
    panels.T, ("Lasso", "Ridge"), (lasso, ridge), (1, 2), strict=True
):
    print(f"{name}: w_x1 = {weights(land)[0]:.3f}, w_x2 = {weights(land)[1]:.3f}")

    # Above, the penalty as a budget: of all weights of its size, the fit has the least squared error.
    plain.plot(ax=above)
    budget = circle / np.linalg.norm(circle, norm, axis=0) * np.linalg.norm(weights(land), norm)
    above.fill(*budget, facecolor="#ffffff55", edgecolor="white", linewidth=2)
    above.plot(*weights(land), "o", color="#f2542d", markeredgecolor="white", markersize=9)
    above.annotate(name, (0, 0), size=14, weight="bold", ha="center", va="center")

    # Below, the penalty added to the loss. Lasso's creases along the axes catch the minimum.
    land.plot(ax=below)
figure.savefig("lasso_ridge.png")
