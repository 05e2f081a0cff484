"""Reads and writes saved programs as the manual describes them."""

import struct
import zlib


def sections(data):
    fields, rest = [], data[12:-4]
    while rest:
        end = 8 + struct.unpack_from("<Q", rest)[0]
        fields.append(rest[8:end])
        rest = rest[end:]
    return dict(zip(fields[::2], fields[1::2], strict=True))


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def rewritten(data, name, change):
    contents = sections(data)
    contents[name] = change(contents.get(name))
    fields = [field for pair in contents.items() for field in pair]
    return sealed(data[:12] + b"".join(struct.pack("<Q", len(field)) + field for field in fields))
