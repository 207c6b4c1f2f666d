"""A deep CNN with and without skip connections, and their landscapes side by side, after Li et al. 2018.

Needs PyTorch, and scikit-learn for the digits. It takes a couple of minutes.
"""

import torch
from sklearn.datasets import load_digits
from torch import nn

import lossmap
from lossmap.plots import compare

BLOCKS, CHANNELS, EPOCHS, POINTS = 16, 12, 25, 31
ROWS = 512
"""Of the 1,797 training rows, those that the landscapes are taken over."""


class Block(nn.Module):
    def __init__(self, skips: bool) -> None:
        super().__init__()
        self.skips = skips
        self.layers = nn.Sequential(*convolution(CHANNELS), nn.ReLU(), *convolution(CHANNELS))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.layers(x) + x if self.skips else self.layers(x)).relu()


def convolution(inputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, CHANNELS, 3, stride, padding=1, bias=False), nn.BatchNorm2d(CHANNELS)]


def trained(skips: bool, images: torch.Tensor, digits: torch.Tensor) -> nn.Module:
    torch.manual_seed(0)
    blocks = [Block(skips) for _ in range(BLOCKS)]
    module = nn.Sequential(*convolution(1, 2), nn.ReLU(), *blocks, nn.Flatten(), nn.Linear(16 * CHANNELS, 10))
    optimizer = torch.optim.Adam(module.parameters(), lr=0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(digits)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(images[rows]), digits[rows]).backward()
            optimizer.step()
        schedule.step()
    return module


pixels, labels = load_digits(return_X_y=True)
images, digits = torch.tensor(pixels / 16, dtype=torch.float32).reshape(-1, 1, 8, 8), torch.tensor(labels)
grid = {"alpha": (-1, 1, POINTS), "beta": (-1, 1, POINTS)}
lands = {}
for skips in (False, True):
    name = f"{2 * BLOCKS + 2} layers {'with' if skips else 'without'} skip connections"
    land = lossmap.compute((images[:ROWS], digits[:ROWS]), trained(skips, images, digits), grid=grid)
    print(f"{name}: loss {land.network.centre.loss:.3f}, {land.network.centre.accuracy:.1%} right")
    lands[name] = land
compare(lands)[0].figure.savefig("skip_connections.png")
