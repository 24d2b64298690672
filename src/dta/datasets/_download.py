"""Fetch published files into the cache."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from dta.io._atomic import staged
from dta.io._read import unpack

_BLOCK_BYTES = 2**20
#: Seconds to wait before each attempt at a download.
_PAUSES = (0, 1, 3, 9)


class Source(NamedTuple):
    """A published file."""

    url: str
    sha256: str
    #: Its folder within the cache.
    folder: str = ""


def cache_folder() -> Path:
    """Give the folder that `DTA_DATA_DIR` names, or else the operating system's cache, creating it if need be."""
    import pooch

    folder = Path(os.environ.get("DTA_DATA_DIR") or pooch.os_cache("dta")).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def fetch(source: Source) -> Path:
    """Give the cached copy of a file, downloaded and checked if need be, and unpacked if it ends in `.gz`."""
    path = cache_folder() / source.folder / source.url.rsplit("/", 1)[1]
    if path.suffix != ".gz":
        _download(source, path)
        return path
    unpacked = path.with_suffix("")
    if not unpacked.exists():  # it only ever appears whole, so gigabytes need not be checked again
        _download(source, path)
        with staged(unpacked, overwrite=True) as draft:
            unpack(path, draft)
    return unpacked


def _download(source: Source, path: Path) -> None:
    import pooch
    import requests

    if path.exists() and pooch.file_hash(path) == source.sha256:
        return
    path.parent.mkdir(exist_ok=True)
    download = pooch.HTTPDownloader(progressbar=True, chunk_size=_BLOCK_BYTES)
    remedy = (
        f"Try again, or get {source.url} another way and put it at {str(path)!r}. DTA_DATA_DIR chooses another folder."
    )
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            # Unlike pooch's own temporary file, the draft has the permissions that the umask gives.
            with staged(path, overwrite=True) as draft:
                download(source.url, str(draft), None)
                if pooch.file_hash(draft) != source.sha256:
                    raise ValueError(f"The download of {path.name} has the wrong checksum and was discarded. {remedy}")
            return
        except requests.RequestException as error:
            failure = error
            if error.response is not None:
                cause = f"the server answered {error.response.status_code}"
                if error.response.status_code in (403, 404, 410):
                    break
            elif isinstance(error, requests.exceptions.ChunkedEncodingError):
                cause = "the transfer was cut off"
            else:
                cause = "the server cannot be reached, so you may be offline"
    stale = " The copy in the cache has the wrong checksum." if path.exists() else ""
    raise ConnectionError(f"Cannot download {path.name}: {cause}.{stale} {remedy}") from failure
