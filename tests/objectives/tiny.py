"""Encoders with few features, so that a transcription with loops is quick."""

import math

from torch import nn


class Tiny(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Flatten(), nn.Linear(math.prod(shape), 4), nn.Tanh())

    def forward(self, images):
        return super().forward(images / 255)


class Normalised(nn.Sequential):
    """One convolution does not solve the assembly line, with batch normalisation or without."""

    def __init__(self, shape):
        first = nn.Conv2d(shape[0], 16, 2, 2), nn.BatchNorm2d(16), nn.ReLU()
        second = nn.Conv2d(16, 16, 3, 1, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten()
        cells = 16 * (shape[1] // 2) * (shape[2] // 2)
        super().__init__(*first, *second, nn.Linear(cells, 64), nn.BatchNorm1d(64), nn.ReLU())
