"""An encoder of your own: two linear layers on the flattened image."""

import math

from torch import nn


class Flat(nn.Module):
    def __init__(self, shape):  # (channels, height, width)
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(math.prod(shape), 128), nn.ReLU(), nn.Linear(128, 32), nn.ReLU()
        )

    def forward(self, images):  # floats from 0 to 255
        return self.layers(images / 255)
