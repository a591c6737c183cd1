"""Checksums, by which a file that was damaged is told from one that Covey wrote."""

import json
import zlib
from pathlib import Path
from typing import Any

_KEY = "checksum"
_CHUNK_BYTES = 2**20


def of_file(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def added_to(record: dict[str, Any]) -> dict[str, Any]:
    """Returns a JSON object with the checksum of its values, which no change of layout alters."""
    values = json.dumps(json.loads(json.dumps(record)), sort_keys=True)
    return record | {_KEY: zlib.crc32(values.encode())}


def verified(record: Any) -> dict[str, Any]:
    """Returns what `added_to` was given, or raises `ValueError`."""
    if isinstance(record, dict):
        values = {key: value for key, value in record.items() if key != _KEY}
        if added_to(values)[_KEY] == record.get(_KEY):
            return values
    raise ValueError("its checksum does not match")
