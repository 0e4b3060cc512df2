"""Prometheus's remote write protocol: the only way to give it a past with staleness markers."""

import struct
from functools import cache

import requests

_STALENESS_MARKER = struct.pack("<Q", 0x7FF0000000000002)


def write(url, labels, samples):
    """Samples are (seconds, value), and the value None is a staleness marker."""
    pairs = [
        _field(1, name.encode()) + _field(2, text.encode()) for name, text in sorted(labels.items()) if text
    ]
    series = [_field(1, pair) for pair in pairs]
    for at, value in samples:
        double = _STALENESS_MARKER if value is None else struct.pack("<d", value)
        series.append(_field(2, b"\x09" + double + b"\x10" + _varint(at * 1000)))
    message = _field(1, b"".join(series))
    # Snappy, with the whole message as one literal.
    body = _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
    answer = requests.post(f"{url}/api/v1/write", data=body, timeout=60)
    assert answer.ok, answer.text


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


@cache
def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
