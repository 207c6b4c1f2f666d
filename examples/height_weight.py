"""One linear unit, trained with Adam on made-up heights and weights, arrives at the least-squares line."""

import numpy as np

import lossmap

generator = np.random.default_rng(0)
height = generator.normal(66, 4, 1000)
weight = 7.7 * height - 350 + generator.normal(0, 12, 1000)

# Heights far from zero tie the slope to the intercept in a long, thin valley. Centring them rounds it.
people = {"height": height - height.mean(), "weight": weight}
unit = {
    "kind": "network",
    "layers": [{"units": 1}],
    "train": {"optimizer": "adam", "learning_rate": 2, "epochs": 500},
    # The unit has two weights, so these directions make alpha the change in slope and beta that in level.
    "directions": {
        "kind": "given",
        "checkpoints": [{"0.weight": [[1]], "0.bias": [0]}, {"0.weight": [[0]], "0.bias": [1]}],
    },
}
land = lossmap.compute(people, unit, target="weight", grid={"alpha": (-30, 30, 61), "beta": (-180, 60, 61)})

slope = land.network.weights["0.weight"].item()
intercept = land.network.weights["0.bias"].item() - slope * height.mean()
print(f"Adam:          weight = {slope:.4f} × height {intercept:+.3f}")
print("Least squares: weight = {:.4f} × height {:+.3f}".format(*np.polyfit(height, weight, 1)))
land.plot().figure.savefig("height_weight.png")
