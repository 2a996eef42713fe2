"""A real PNG, made without an imaging library."""

import struct
import zlib


def png(side=8):
    """A red square."""

    def chunk(kind, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * side) * side, level=0))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
