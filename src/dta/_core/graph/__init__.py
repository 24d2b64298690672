"""Neighbours, kernels, diffusion and groups of cells."""
