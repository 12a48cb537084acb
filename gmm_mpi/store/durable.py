"""Files that appear whole or not at all, and whose damage is noticed."""

import errno
import os
import re
import secrets
import zlib
from pathlib import Path
from typing import BinaryIO

import msgspec

from gmm_mpi.errors import BadInput

FORMAT_VERSION = 1
SWITCHED_VERSION = 2  # of a study.json in which block sums follow raw rows
MIXTURE_VERSION = 3  # of one with a potential other than two wells
UNPUBLISHED = ".tmp"
SEAL_START = b'{"format_version":'


class Damage(OSError):
    """A committed file is no longer what was written."""


class Seal(msgspec.Struct):
    format_version: int
    crc32: int
    content: msgspec.Raw


def seal(value: msgspec.Struct, version: int = FORMAT_VERSION) -> bytes:
    """`value` as JSON, with the format's version and a checksum."""
    content = msgspec.json.encode(value)
    crc32 = zlib.crc32(content, version)
    return msgspec.json.encode(Seal(version, crc32, msgspec.Raw(content)))


def unseal[T](text: bytes, kind: type[T], path: Path) -> T | None:
    """None if `text` is not what `seal` gave."""
    try:
        sealed = msgspec.json.decode(text, type=Seal)
    except msgspec.DecodeError, UnicodeDecodeError:
        return None
    if zlib.crc32(bytes(sealed.content), sealed.format_version) != sealed.crc32:
        return None
    if sealed.format_version > MIXTURE_VERSION:
        raise BadInput(
            f"{path} has format version {sealed.format_version}, and this release reads "
            f"up to version {MIXTURE_VERSION}: upgrade gmm_mpi"
        )
    return msgspec.json.decode(sealed.content, type=kind)


def aside(path: Path) -> Path:
    """A name of its own under which to write what will be published as `path`."""
    return path.with_name(f"{path.name}.{secrets.token_hex(4)}{UNPUBLISHED}")


def published_name(draft: Path) -> str:
    """Empty unless `aside` made this name: any other file may be the user's."""
    match = re.fullmatch(rf"(.+)\.[0-9a-f]{{8}}\{UNPUBLISHED}", draft.name)
    return match[1] if match else ""


def sync(path: Path) -> None:
    """Afterwards a read on this node shows what the storage holds, and not what it was sent."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)


def lost_write(path: Path) -> OSError:
    return OSError(
        f"{path} does not read back as it was written, and is discarded. "
        "A disk, a storage target or a quota may be full."
    )


def write_and_compare(draft: Path, texts: list[tuple[int, bytes]]) -> None:
    """Writes each text at its address, syncs, and reads it back."""
    descriptor = os.open(draft, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        with open(descriptor, "r+b") as file:
            for address, text in texts:
                file.seek(address)
                file.write(text)
        sync(draft)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(draft)) from None
    with draft.open("rb") as stored:
        if any(read_at(stored, address, len(text)) != text for address, text in texts):
            raise lost_write(draft)


def read_at(file: BinaryIO, address: int, length: int) -> bytes:
    """Nothing if the storage has lost those bytes, so that they fail their checksum."""
    try:
        file.seek(address)
        return file.read(length)
    except OSError as error:
        if error.errno != errno.EIO:
            raise OSError(error.errno, error.strerror, file.name) from None
        return b""


def read_bytes(path: Path, address: int, length: int) -> bytes:
    with path.open("rb") as file:
        return read_at(file, address, length)


def publish(draft: Path, path: Path, *, exclusive: bool = False) -> None:
    """Of a draft that is synced. If `exclusive`, raises FileExistsError rather than replace."""
    if exclusive:
        os.link(draft, path)
        draft.unlink()
    else:
        draft.replace(path)
    sync(path.parent)


def write_whole(path: Path, text: bytes, *, exclusive: bool = False) -> None:
    draft = aside(path)
    try:
        write_and_compare(draft, [(0, text)])
        publish(draft, path, exclusive=exclusive)
    finally:
        draft.unlink(missing_ok=True)
