"""Diffusion Transport Alignment for scverse."""
