"""A small classifier of 8 × 8 digits, with its train and test landscapes. Needs scikit-learn for the data."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import lossmap

pixels, digit = load_digits(return_X_y=True)
classifier = {
    "kind": "network",
    "layers": [{"units": 32, "activation": "relu"}, {"units": 10}],
    "train": {"optimizer": "adam", "learning_rate": 0.01, "batch_size": 64, "epochs": 30},
}
land = lossmap.compute(
    {"pixels": pixels / 16, "digit": digit},
    classifier,
    target="digit",
    loss="cross_entropy",
    split={"test_size": 0.25, "seed": 0},
    dtype="float32",
)

centre = land.network.centre
print(f"Train: loss {centre.loss:.3f}, accuracy {centre.accuracy:.1%}")
print(f"Test:  loss {centre.test_loss:.3f}, accuracy {centre.test_accuracy:.1%}")

figure, panels = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for panel, title, surface in zip(panels, ("Train", "Test"), (land.loss, land.test_loss), strict=True):
    # loss[i][j] is at the i-th alpha, and matplotlib wants a row for each beta.
    image = panel.pcolormesh(
        *land.axes.values(), surface.T, norm="log", vmin=centre.loss, vmax=land.loss.max()
    )
    panel.set(title=title, xlabel="alpha", ylabel="beta")
figure.colorbar(image, ax=panels, label="cross-entropy")
figure.savefig("digits.png")
