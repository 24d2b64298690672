"""Make a file or a zarr store appear whole or not at all."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


def zarr_metadata(folder: Path) -> Path | None:
    """Give the file that marks a folder as a zarr store, if it is one."""
    return next(filter(Path.is_file, (folder / "zarr.json", folder / ".zgroup")), None)


def check_destination(path: Path, overwrite: bool) -> Path:
    """Refuse a path that cannot be written, or that holds something which must stay. Give it with links followed."""
    target = Path(os.path.realpath(path))
    folder = str((target if path.is_symlink() else path).parent)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {str(path)!r}: there is no folder {folder!r}.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {str(path)!r}: the folder {folder!r} is read-only.")
    if os.path.lexists(target):
        if not (target.is_file() or (path.suffix == ".zarr" and zarr_metadata(target))):
            kind = "a folder, and not a zarr store" if target.is_dir() else "not an ordinary file"
            raise FileExistsError(f"{str(path)!r} is {kind} to replace. Choose another name.")
        if not overwrite:
            raise FileExistsError(f"{str(path)!r} exists. Choose another name, or replace it with `overwrite=True`.")
    return target


@contextmanager
def staged(path: Path, overwrite: bool) -> Iterator[Path]:
    """Give a path in a private folder to write to, which replaces `path` if the block ends without an error."""
    target = check_destination(path, overwrite)
    with interruptible(), TemporaryDirectory(prefix=".dta-", suffix=".partial", dir=target.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        parts = [draft, *draft.rglob("*")]
        # A full disk may only show when the data is flushed.
        for file in filter(Path.is_file, parts):
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
        check_destination(path, overwrite)
        if target.exists():
            old_file = zarr_metadata(target) or target
            for part in parts:
                _copy_access(target if part.is_dir() else old_file, part)
        if target.is_dir():
            _swap(draft, target)
        else:
            draft.replace(target)


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat a scheduler's SIGTERM and a closed terminal's SIGHUP like Ctrl-C, so that unfinished files are removed.

    If the block does not catch the interrupt, the signal then takes its usual course. One that the program ignores,
    as under `nohup`, or handles itself is left alone.
    """
    in_main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]
    stops = [stop for stop in stops if in_main and signal.getsignal(stop) == signal.SIG_DFL]
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        if not received:  # a second signal must not cut the cleaning short
            received.append(number)
            raise KeyboardInterrupt

    try:
        for stop in stops:
            signal.signal(stop, interrupt)
        yield
        received.clear()
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _copy_access(old: Path, new: Path) -> None:
    """Let the same people, and no others, at the new file."""
    status = old.stat()
    with suppress(PermissionError):  # some shared drives have no permissions to set
        shutil.copystat(old, new)  # unlike `copymode`, this takes access control lists along
    os.utime(new)
    if sys.platform != "win32":
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
        if new.stat().st_gid != status.st_gid:
            new.chmod(status.st_mode & ~0o070 | (status.st_mode & 0o007) << 3)  # another group counts as "others"


def _swap(draft: Path, path: Path) -> None:
    """Replace a folder, which takes two renames. A kill between them leaves the old one beside the draft."""
    old = draft.with_name(f"old-{draft.name}")
    try:
        path.rename(old)
        draft.rename(path)
    finally:
        if not path.exists():
            old.rename(path)
