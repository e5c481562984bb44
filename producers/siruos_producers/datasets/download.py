"""Where datasets are kept, and how they get there."""

import os
from pathlib import Path
from typing import NamedTuple

import pooch
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from siruos.errors import SiruosError

TIMEOUT_SECONDS = 10


class UnavailableError(SiruosError):
    """A dataset's file is not in the data folder, and could not be put there."""


class Download(NamedTuple):
    file: str
    url: str
    sha256: str


def data_folder() -> Path:
    """The folder that SIRUOS_DATA names, or else one in the user's cache."""
    return Path(os.environ.get("SIRUOS_DATA") or pooch.os_cache("siruos")).expanduser()


def fetch(download: Download, allowed: bool = True) -> Path:
    """The file's path. A download is checked before it is kept; a file in place is trusted."""
    path = data_folder() / download.file
    if path.is_file():
        return path
    remedy = (
        f"Get {download.url} and save it as {path}, or set SIRUOS_DATA to a folder that has it."
    )
    if not allowed:
        raise UnavailableError(f"{download.file} is not downloaded. {remedy}")
    columns = download.file, BarColumn(), DownloadColumn(), TimeRemainingColumn()
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
            downloader = pooch.HTTPDownloader(progressbar=_Bar(progress), timeout=TIMEOUT_SECONDS)
            pooch.retrieve(download.url, download.sha256, path.name, path.parent, None, downloader)
    except (OSError, ValueError) as error:
        raise UnavailableError(f"Cannot download {download.file}: {error}\n{remedy}") from error
    return path


class _Bar:
    """Rich's bar behind the methods that Pooch calls."""

    total = 0

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("", total=None)

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.stop_task(self._task)
