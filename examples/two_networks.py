"""Two PyTorch networks, trained with small and with large batches, compared on train and test data.

Needs PyTorch, and scikit-learn for the data.
"""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import lossmap
from lossmap.plots import compare

pixels, digit = load_digits(return_X_y=True)
data = {"pixels": pixels / 16, "digit": digit}
# lossmap's split picks the same rows as scikit-learn's, so these are the rows that it calls training rows.
train_pixels, _, train_digit, _ = train_test_split(data["pixels"], digit, test_size=0.25, random_state=0)
options = {"target": "digit", "loss": "cross_entropy", "split": {"test_size": 0.25, "seed": 0}}


def trained(batch_size: int, epochs: int, seed: int) -> dict:
    torch.manual_seed(seed)
    module = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    optimizer = torch.optim.Adam(module.parameters(), lr=0.01)
    inputs, labels = torch.tensor(train_pixels, dtype=torch.float32), torch.tensor(train_digit)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(inputs[rows]), labels[rows]).backward()
            optimizer.step()
    return lossmap.from_torch(module)


networks = {"small batches": trained(32, 10, seed=1), "large batches": trained(1024, 60, seed=2)}

# Is there a barrier between them? alpha = 0 is the first network and alpha = 1 the second.
first, second = networks.values()
line = lossmap.compute(
    data, first, directions={"kind": "checkpoints", "checkpoints": [first, second]}, **options
)
for name, point in zip(networks, line.network.points, strict=True):
    print(
        f"{name}: loss {point.loss:.3f}; on test rows {point.test_loss:.3f}, {point.test_accuracy:.1%} right"
    )
print(f"The loss between them rises {line.network.barrier:.3f} above the chord.")

# Which minimum is sharper? Filter normalisation puts networks of different scale on one axis.
lands = {
    name: lossmap.compute(data, network, grid={"alpha": (-1, 1, 81)}, curvature={"top": 5}, **options)
    for name, network in networks.items()
}
for name, land in lands.items():
    print(f"{name}: top Hessian eigenvalue {land.network.curvature.eigenvalues[0]:.2f}")
compare(lands)[0].figure.savefig("two_networks.png")
