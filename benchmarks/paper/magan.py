"""MAGAN (Amodio and Krishnaswamy 2018), with the extra weight on known pairs that the DTA paper gives it."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.functional import mse_loss, softplus

from .problem import Domains, Matching, match_nearest

RHO = 1000.0
#: Hidden layers and optimiser as in its authors' code.
GENERATOR = (200, 100, 50)
DISCRIMINATOR = (800, 400, 200, 100, 50)
_LEARNING_RATE = 1e-3
_BATCH = 64


def magan(domains: Domains, anchors: np.ndarray, rng: np.random.Generator, steps: int) -> Matching:
    """Train a generator each way against a discriminator on each side, with cycle and correspondence losses."""
    torch.manual_seed(int(rng.integers(2**31)))
    sides = [_standardize(points) for points in (domains.first, domains.second)]
    widths = [side.shape[1] for side in sides]
    # Generator i maps from side i; discriminator i judges side i.
    generators = nn.ModuleList(_network(source, *GENERATOR, target) for source, target in (widths, widths[::-1]))
    discriminators = nn.ModuleList(_network(width, *DISCRIMINATOR, 1) for width in widths)
    forger, judge = (
        torch.optim.Adam(part.parameters(), _LEARNING_RATE, betas=(0.5, 0.99), fused=True)
        for part in (generators, discriminators)
    )
    for _ in range(steps):
        real = [side[rng.integers(len(side), size=_BATCH)] for side in sides]
        pairs = rng.permutation(anchors)[:_BATCH]
        known = [side[rows] for side, rows in zip(sides, pairs.T, strict=True)]
        fake = [generators[1](real[1]), generators[0](real[0])]

        discriminators.requires_grad_(False)
        fooling = sum(softplus(-discriminators[i](fake[i])).mean() for i in (0, 1))
        cycle = sum(mse_loss(generators[i](fake[i]), real[1 - i]) for i in (0, 1))
        correspondence = sum(mse_loss(generators[i](known[i]), known[1 - i]) for i in (0, 1))
        _descend(forger, fooling + cycle + RHO * correspondence)

        discriminators.requires_grad_(True)
        verdicts = [discriminators[i](torch.cat([real[i], fake[i].detach()])).split(_BATCH) for i in (0, 1)]
        _descend(judge, sum((softplus(-on_real) + softplus(on_fake)).mean() for on_real, on_fake in verdicts))
    with torch.no_grad():
        return match_nearest(domains, anchors, generators[0](sides[0]).numpy(), sides[1].numpy())


def _standardize(points: np.ndarray) -> torch.Tensor:
    """Centre, and scale all features alike so that distances keep their order."""
    centred = torch.tensor(points - points.mean(axis=0), dtype=torch.float32)
    return centred / centred.std()


def _network(*widths: int) -> nn.Sequential:
    layers = [layer for sizes in pairwise(widths) for layer in (nn.Linear(*sizes), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
