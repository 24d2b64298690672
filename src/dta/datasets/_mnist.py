"""MNIST-Double: handwritten digits beside distorted copies."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from mudata import MuData
from numpy.typing import ArrayLike
from scipy import ndimage

from dta.datasets._cells import SHARED, Cells, Seed, assemble, modality

_SIDE = 28


def mnist_double(
    images: ArrayLike,
    digits: ArrayLike,
    *,
    angle: float = 45.0,
    blur: float = 1.0,
    private: tuple[Collection[int], Collection[int]] = ((), ()),
    rng: Seed = 0,
) -> MuData:
    """Pair MNIST digits with copies that are halved to 14 x 14 pixels, rotated and blurred.

    Parameters
    ----------
    images
        Images of 28 x 28 pixels, square or flat. They are scaled so that the brightest pixel is 1.
    digits
        The digit in each image.
    angle
        Rotation in degrees.
    blur
        Standard deviation of the Gaussian blur, in pixels of the small image.
    private
        The digits that only the originals have, and those that only the copies have.
    rng
        Seed or generator for the order of the rows.

    Returns
    -------
    Modalities `"original"` and `"distorted"` with pixels in `.X`; align them with `use_rep="X"`. Rows and `.obs` are
    as in :func:`multiome`, with the digit as `cell_type`.

    Examples
    --------
    >>> import dta, numpy as np
    >>> images = np.random.default_rng(0).random((20, 28, 28))
    >>> dta.datasets.mnist_double(images, np.arange(20) % 10, private=([0], [1, 2]))["distorted"].shape
    (18, 196)
    """
    pixels, labels = np.asarray(images, dtype=np.float32), np.asarray(digits)
    if pixels.shape[1:] not in ((_SIDE**2,), (_SIDE, _SIDE)):
        raise ValueError(f"`images` must have shape (n, 28, 28) or (n, 784), not {pixels.shape}.")
    if labels.shape != pixels.shape[:1]:
        raise ValueError(f"`digits` must hold one label for each of {len(pixels)} images, not shape {labels.shape}.")
    if not np.isfinite(pixels).all() or not (pixels > 0).any():
        raise ValueError("`images` must be finite and not all black.")
    if unknown := {*private[0], *private[1]} - set(labels.tolist()):
        raise ValueError(f"`private` names {sorted(unknown)}, which `digits` does not hold.")
    if both := set(private[0]) & set(private[1]):
        raise ValueError(f"`private` gives {sorted(both)} to both sides; a private digit belongs to one.")
    rng = np.random.default_rng(rng)
    order = rng.permutation(len(labels))
    pixels, labels = pixels[order].reshape(-1, _SIDE, _SIDE) / pixels.max(), labels[order]
    owner = np.select([np.isin(labels, list(only)) for only in private], [0, 1], SHARED)
    first, second = (rng.permutation(np.flatnonzero(owner != other)) for other in (1, 0))
    small = pixels[second].reshape(-1, _SIDE // 2, 2, _SIDE // 2, 2).mean(axis=(2, 4))
    distorted = ndimage.gaussian_filter(ndimage.rotate(small, angle, (1, 2), reshape=False, order=1), blur, axes=(1, 2))
    modalities = {
        "original": modality(pixels[first].reshape(-1, _SIDE**2), "pixel"),
        "distorted": modality(distorted.reshape(-1, _SIDE**2 // 4), "small_pixel"),
    }
    return assemble(Cells(owner, (first, second)), modalities, pd.Categorical(labels.astype(str)))
