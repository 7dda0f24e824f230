"""Ways to damage an input. Each takes a NumPy generator."""

import copy
import hashlib

import msgpack

from streamforest import packing

_STRANGERS = [-1, 0, 1, 7, 2**40, 1.5, float("nan"), None, True, "<u1", "<f4", "<i8", [], [0], {}]
_JSON_STRANGERS = [*_STRANGERS, "", "\ud800", 1e308, -1e18, 10**30, "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z"]
_TOKENS = [
    *(bytes([mark]) for mark in b"\"'\\,;:=.-+ \t\r\n{}[]#&*!|%/"),
    *(b"0", b"99", b"1e999", b"9" * 30, b"NaN", b"null", b"\\u", b"\\ud800", b"\xc3", b"\xff" * 9, b"\xef\xbb\xbf"),
]


def pick(options, random):
    return options[random.integers(len(options))]


def scramble(data, random):
    """Overwrites a few bytes. The length seldom changes, so that what follows still lines up."""
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        place = random.integers(len(data))
        junk = pick([0, 1, 127, 128, 255, random.integers(256)], random)
        data[place : place + (1 if random.random() < 0.95 else random.integers(9))] = [junk]
    return bytes(data)


def garble(data, random):
    """As `scramble`, or else puts in punctuation or a piece of the input itself, or cuts the end off."""
    if random.random() < 0.4:
        return scramble(data, random)
    for _ in range(random.integers(1, 3)):
        place, start = random.integers(len(data) + 1, size=2)
        piece = pick([pick(_TOKENS, random), data[start : start + random.integers(24)]], random)
        data = data[:place] + piece + data[place + pick([0, 0, 1, 5], random) :]
    return data[: random.integers(len(data) + 1)] if random.random() < 0.05 else data


def _list_places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in members:
        yield value, key
        yield from _list_places(item)


def mutate(document, random):
    """A copy in which one value, at any depth, is gone, odd, or another of the document's."""
    document = copy.deepcopy(document)
    places = list(_list_places(document))
    parent, key = pick(places, random)
    other_parent, other_key = pick(places, random)
    if random.random() < 0.1:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(pick([other_parent[other_key], pick(_JSON_STRANGERS, random)], random))
    return document


def damage_packed(file, random, choose=lambda contents: contents):
    """Changes one value of what `choose` gives, in our stored format, and makes the checksum right again."""
    contents = msgpack.unpackb(file[packing._HEADER.size :], strict_map_key=False)
    parent, key = pick(list(_list_places(choose(contents))), random)
    is_data = isinstance(parent[key], bytes) and parent[key]
    parent[key] = scramble(parent[key], random) if is_data else pick(_STRANGERS, random)
    body = msgpack.packb(contents)
    return packing._HEADER.pack(packing._SIGNATURE, packing.VERSION, len(body), hashlib.sha256(body).digest()) + body
