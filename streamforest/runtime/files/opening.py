"""Telling a file's format from its first bytes, and reading it in batches."""

import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

from streamforest.errors import InputError
from streamforest.records.batch import Batch
from streamforest.runtime.files.records import read_json_lines, read_msgpack

_HEAD_BYTES = 1 << 20
_OBJECT_START = re.compile(rb"""\{\s*(["'}]|$)""")


def read_batches(file: IO[bytes], topic: str, paths: Sequence[str] = ()) -> Iterator[Batch]:
    """One partition, whose offsets count the records. `paths` are the wanted columns, if those are known."""
    try:
        head = file.read(_HEAD_BYTES)
        whole = io.BufferedReader(_Rewound(head, file), _HEAD_BYTES)
        text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
        if head.startswith(b"\x1f\x8b"):
            yield from read_batches(gzip.GzipFile(fileobj=whole), topic, paths)  # type: ignore[arg-type]
        elif head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError("the file is UTF-16, not UTF-8: save it as that")
        elif head.startswith(b"PK\3\4"):
            raise InputError("the file is a zip archive or a workbook: save it as CSV")
        elif head and (0x80 <= head[0] < 0x90 or head[:2] == b"\xde\0"):
            yield from read_msgpack(whole, topic)
        elif text.startswith(b"[") and text[1:].lstrip()[:1] in b"{]":
            raise InputError("the file is one JSON array; expected one JSON object a line, as `jq -c '.[]'` writes")
        elif not head.startswith(b"PAR1") and (
            not text or any(_OBJECT_START.match(line) for line in text.split(b"\n", 3)[:3])
        ):
            yield from read_json_lines(whole, topic)
        else:
            yield from _read_table(head, whole, file, topic, paths)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("the gzip file is truncated or damaged") from None


def _read_table(head: bytes, whole: IO[bytes], file: IO[bytes], topic: str, paths: Sequence[str]) -> Iterator[Batch]:
    from streamforest.runtime.files.tables import read_csv, read_parquet  # pyarrow is slow to import.

    if not head.startswith(b"PAR1"):
        yield from read_csv(head, whole, topic, paths)
    elif file.seekable() and not isinstance(file, gzip.GzipFile):
        yield from read_parquet(file, topic, paths)
    else:  # Parquet is read from its end.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(whole, copy)
            yield from read_parquet(copy, topic, paths)


class _Rewound(io.RawIOBase):
    """A stream from its start again, although it may be a pipe."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
