"""One sigmoid neuron learns red flowers from blue by the length and width of their petals."""

import lossmap

flowers = {
    "length": [3, 4, 3.5, 5.5, 2, 3, 2, 1],
    "width": [1.5, 1.5, 0.5, 1, 1, 1, 0.5, 1],
    "colour": ["red"] * 4 + ["blue"] * 4,
}
neuron = {
    "kind": "network",
    "features": ["length", "width"],
    "layers": [{"units": 1, "activation": "sigmoid"}],
    "train": {"optimizer": "adam", "learning_rate": 0.1, "epochs": 1000},
    "directions": "pca",
}
land = lossmap.compute(flowers, neuron, target="colour", loss="log_loss")

# The classes are numbered in sorted order, so the neuron's output is the chance of red.
chance = land.predict({"length": [4.5], "width": [1]}, {"alpha": 0, "beta": 0})[0]
print(f"Accuracy on the known flowers: {land.network.centre.accuracy:.0%}")
print(f"The unknown flower is {land.model.classes[round(chance)]} (chance of red: {chance:.3f})")
land.plot().figure.savefig("flowers.png")
