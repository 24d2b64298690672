"""STL10 (Coates, Ng and Lee 2011) beside distorted copies, as ResNet-18 features."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

#: Turns images (n, 3, 96, 96), with values from 0 to 1, into one row of features each.
Extractor = Callable[[np.ndarray], np.ndarray]
_BATCH = 100
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


def features(folder: Path, extract: Extractor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read the labelled training images of `stl10_binary`; give their features, the copies' and the labels."""
    pixels, labels = (np.fromfile(folder / name, np.uint8) for name in ("train_X.bin", "train_y.bin"))
    if pixels.size != labels.size * 3 * 96 * 96:
        raise ValueError(f"{folder} does not hold one 96 x 96 colour image for each label. Download it again.")
    images = pixels.reshape(-1, 3, 96, 96).swapaxes(2, 3)  # stored column by column
    originals, copies = [], []
    for start in range(0, len(images), _BATCH):
        batch = images[start : start + _BATCH] / np.float32(255)
        originals.append(extract(batch))
        copies.append(extract(distort(batch)))
    return np.vstack(originals), np.vstack(copies), labels


def distort(images: np.ndarray) -> np.ndarray:
    """Brighten by half, turn grey and blur."""
    grey = np.einsum("c,nchw->nhw", np.array([0.299, 0.587, 0.114], np.float32), np.minimum(1.5 * images, 1))
    return np.repeat(ndimage.gaussian_filter(grey, 1.0, axes=(1, 2))[:, None], 3, axis=1)


def resnet18() -> Extractor:
    """Download ResNet-18, and give the 512 pooled outputs of its last convolution."""
    import torch
    from transformers import ResNetModel

    model = ResNetModel.from_pretrained("microsoft/resnet-18", use_safetensors=True).eval()

    @torch.no_grad()
    def extract(images: np.ndarray) -> np.ndarray:
        return model(torch.tensor((images - _IMAGENET_MEAN) / _IMAGENET_SPREAD)).pooler_output.flatten(1).numpy()

    return extract
