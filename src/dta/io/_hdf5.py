"""Write HDF5 files in a way that survives a full disk.

When a write fails, HDF5 may drop the error, print hundreds of them, or crash the interpreter. So it never sees one.
"""

from concurrent.futures import ThreadPoolExecutor
from io import FileIO
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import mudata as md
from anndata import AnnData
from mudata import MuData


class _Sink(FileIO):
    """A file that keeps its first error to itself, and from then on only pretends to write."""

    error: BaseException | None = None

    def __fspath__(self) -> str:
        """Let mudata open the file again for its header."""
        return str(self.name)

    def readinto(self, buffer: Any) -> int:
        """HDF5 reads past the end and expects zeros there, which h5py does not supply."""
        whole = memoryview(buffer).cast("B")
        n_read = super().readinto(whole) or 0
        whole[n_read:] = bytes(len(whole) - n_read)
        return len(whole)

    def write(self, buffer: Any) -> int:
        rest = whole = memoryview(buffer).cast("B")
        while rest and self.error is None:
            try:
                rest = rest[super().write(rest) :]
            except OSError as error:
                self.error = OSError(*error.args)  # its traceback would hold on to HDF5's buffer
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


def write_hdf5(data: AnnData | MuData, path: Path) -> None:
    """Write an h5ad or h5mu file, or raise the operating system's error."""
    # In a thread, because Ctrl-C would otherwise be raised inside a write.
    with _Sink(path, "w+") as sink, ThreadPoolExecutor(1) as pool:
        try:
            failure = pool.submit(_write, data, sink).exception()
        except KeyboardInterrupt as interrupt:
            sink.error = interrupt
            raise
    if error := sink.error or failure:
        raise error


def _write(data: AnnData | MuData, sink: _Sink) -> None:
    if isinstance(data, MuData):
        md.write_h5mu(sink, data)
        return
    data.strings_to_categoricals()
    with h5py.File(sink, "w") as file:  # `write_h5ad` takes only a path
        ad.io.write_elem(file, "/", data)
        if data.raw is None and "raw" in file:
            del file["raw"]  # a null entry, which readers of backed files take for a matrix
