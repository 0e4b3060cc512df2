"""From paths to text."""

import gzip
import os
import sys
import zlib
from contextlib import nullcontext
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from kueue_exporter.kube.files.limits import MAX_FILE_BYTES, MIB, SAVE_LESS, FileProblem

STANDARD_INPUT = "-"
_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 64 * 1024


def files_under(folder: Path) -> list[Path]:
    """In path order. A link to a folder, and a folder that cannot be listed, come out as files do."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder, onerror=lambda error: found.append(Path(error.filename))):
        found.extend(Path(parent, name) for name in files)
        found.extend(filter(Path.is_symlink, (Path(parent, name) for name in folders)))
    return sorted(found)


def read_text(path: str) -> str:
    data = _read(path, MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise FileProblem(f"is larger than {MAX_FILE_BYTES // MIB} MiB, which is the limit; {SAVE_LESS}")
    text = _text(data)
    if text is None or "\0" in text[:1024]:
        raise FileProblem("is not text; if it is an archive, unpack it and name the folder")
    return text


def read_head(path: str) -> str:
    """Enough of a file to tell a manifest from a log."""
    return _text(_read(path, _HEAD_BYTES)) or ""


def _text(data: bytes) -> str | None:
    match = charset_normalizer.from_bytes(data).best()
    return None if match is None else str(match)


def _read(path: str, size: int) -> bytes:
    if path == STANDARD_INPUT and sys.stdin is None:
        raise FileProblem("is closed")
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else Path(path).open("rb") as file:
            # A little more, since gzip can make a short text longer.
            data = _at_most(file, size + _HEAD_BYTES)
        return (
            _at_most(gzip.GzipFile(fileobj=BytesIO(data)), size)
            if data.startswith(_GZIP_MAGIC)
            else data[:size]
        )
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise FileProblem("is a damaged or incomplete gzip file") from None
    except OSError as error:
        raise FileProblem(f"cannot be read: {error.strerror}") from None


def _at_most(file: BinaryIO | gzip.GzipFile, size: int) -> bytes:
    """`read(size)` would ask for that much memory, however short the file."""
    data = BytesIO()
    while chunk := file.read(min(MIB, size - data.tell())):
        data.write(chunk)
    return data.getvalue()
