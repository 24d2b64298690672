"""Make a file or a zarr store appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def check_destination(path: Path, overwrite: bool) -> None:
    """Refuse a path that cannot be written, or that holds something which must stay."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {str(path)!r}: there is no folder {str(path.parent)!r}.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"Cannot write {str(path)!r}: its folder is read-only.")
    if not os.path.lexists(path):
        return
    is_store = path.suffix == ".zarr" and any((path / name).exists() for name in ("zarr.json", ".zgroup"))
    if path.is_dir() and not is_store:
        raise FileExistsError(f"{str(path)!r} is a folder, and not a zarr store to replace. Choose another name.")
    if not overwrite:
        raise FileExistsError(f"{str(path)!r} exists. Choose another name, or replace it with `overwrite=True`.")


@contextmanager
def staged(path: Path, overwrite: bool) -> Iterator[Path]:
    """Give a hidden path beside `path` to write to, which takes its place if the block ends without an error."""
    check_destination(path, overwrite)
    with TemporaryDirectory(prefix=".dta-", suffix=".partial", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        # A full disk may only show when the data is flushed.
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
        check_destination(path, overwrite)
        if path.is_dir():
            _swap(draft, path)
        else:
            draft.replace(path)


def _swap(draft: Path, path: Path) -> None:
    """Replace a folder, which takes two renames. A kill between them leaves the old one beside the draft."""
    old = path.rename(draft.with_name(f"old-{draft.name}"))
    try:
        draft.rename(path)
    finally:
        if not path.exists():
            old.rename(path)
