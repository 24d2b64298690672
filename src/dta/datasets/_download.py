"""Fetch published files into the cache."""

import gzip
import os
import shutil
import zlib
from pathlib import Path
from typing import NamedTuple

from dta.io._atomic import staged

_BLOCK_BYTES = 2**20


class Source(NamedTuple):
    """A published file."""

    url: str
    sha256: str


def cache_folder() -> Path:
    """Give the folder that `DTA_DATA_DIR` names, or else the operating system's cache, creating it if need be."""
    import pooch

    folder = Path(os.environ.get("DTA_DATA_DIR") or pooch.os_cache("dta")).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def fetch(source: Source) -> Path:
    """Give the cached copy of a file, downloaded and checked if need be, and unpacked if it ends in `.gz`."""
    path = cache_folder() / source.url.rsplit("/", 1)[1]
    if path.suffix != ".gz":
        _download(source, path)
        return path
    unpacked = path.with_suffix("")
    if not unpacked.exists():  # it only ever appears whole, so gigabytes need not be checked again
        _download(source, path)
        unpack(path, unpacked)
    return unpacked


def unpack(packed: Path, destination: Path) -> None:
    """Decompress a `.gz`, since HDF5 cannot be read in parts from a compressed stream."""
    try:
        with gzip.open(packed) as stream, staged(destination, overwrite=True) as draft, draft.open("wb") as file:
            shutil.copyfileobj(stream, file, _BLOCK_BYTES)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{str(packed)!r} is cut off or damaged ({error}). Download it again.") from error


def _download(source: Source, path: Path) -> None:
    import pooch
    import requests

    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=_BLOCK_BYTES)
    by_hand = f"get {source.url} another way and put it at {str(path)!r}. DTA_DATA_DIR chooses another folder."
    try:
        pooch.retrieve(source.url, f"sha256:{source.sha256}", path.name, path.parent, downloader=downloader)
    except requests.RequestException as error:
        if error.response is not None:
            cause = f"the server answered {error.response.status_code}"
        elif isinstance(error, requests.exceptions.ChunkedEncodingError):
            cause = "the transfer was cut off"
        else:
            cause = "the server cannot be reached, so you may be offline"
        stale = " The copy in the cache has the wrong checksum." if path.exists() else ""
        raise ConnectionError(f"Cannot download {path.name}: {cause}.{stale} Try again, or {by_hand}") from error
    except ValueError as error:
        raise ValueError(
            f"The download of {path.name} has the wrong checksum and was discarded. Try again, or {by_hand}"
        ) from error
