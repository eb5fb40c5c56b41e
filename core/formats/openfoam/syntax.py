"""OpenFOAM's file syntax: dictionaries, and lists of numbers in ASCII or binary.

Entries remember where they stand in the file, so that one can be replaced and all else kept byte
for byte. Nothing is evaluated: `#calc` and `#codeStream` stay text.
"""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.openfoam.ascii import parse_numbers

WIDTHS = {"label": 1, "scalar": 1, "sphericalTensor": 1, "vector": 3, "symmTensor": 6, "tensor": 9}
_BLANK = rb"(?:\s+|//[^\n]*|/\*.*?\*/)*+"
_TOKEN = re.compile(
    _BLANK + rb'("(?:[^"\\]|\\.)*+"|#\{.*?#\}|\$\{[^}]*\}|[{}()\[\];]|[^\s{}()\[\];"]+)?', re.DOTALL
)
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?%bFoamFile\s*\{([^}]*)\}" % _BLANK, re.DOTALL)
_HEADER_ENTRY = re.compile(r'([\w.]+)\s+("[^"]*"|[^;]*);')
_LIST_OF_LISTS_END = re.compile(rb"\)\s*\)")
_MAX_NESTING = 20
_MAP_FROM_BYTES = 1_000_000


@dataclass(frozen=True)
class Numbers:
    """A list of `count` items of one `kind`, whose body is the bytes `start` to `stop`."""

    kind: str
    count: int
    start: int
    stop: int
    repeated: bool = False


@dataclass
class Entry:
    """`key words;` or `key { children }`. The value is the bytes `start` to `stop`."""

    start: int
    stop: int
    words: list[str] = field(default_factory=list)
    numbers: Numbers | None = None
    children: dict[str, "Entry"] = field(default_factory=dict)

    def text(self, key: str, default: str = "") -> str:
        return " ".join(self.children[key].words).strip('"') if key in self.children else default


def locate(path: Path) -> Path | None:
    """The file, compressed or not."""
    return next((p for p in (path, path.with_name(path.name + ".gz")) if p.is_file()), None)


def _contents(path: Path, limit: int, mapped: bool) -> bytes | mmap:
    with path.open("rb") as stream:
        if path.suffix == ".gz":
            return gzip.decompress(stream.read()) if limit < 0 else gzip.open(stream).read(limit)
        if mapped and os.fstat(stream.fileno()).st_size > _MAP_FROM_BYTES:
            return mmap(stream.fileno(), 0, access=ACCESS_READ)
        return stream.read(limit)


class FoamFile:
    """One file. `limit` reads only that many bytes, which is enough for the header.

    `mapped` spares the copy into memory, for a file that is only read, and not kept open.
    """

    def __init__(self, path: Path, limit: int = -1, depth: int = 0, mapped: bool = False) -> None:
        self.path = locate(path) or path
        self._depth = depth
        try:
            self.data: Any = _contents(self.path, limit, mapped)
        except FileNotFoundError:
            raise ModescopeError(f"{path} is missing. Copy or write it again.") from None
        except (OSError, EOFError, zlib.error) as error:
            raise self.damaged(str(error)) from error
        self._begin({})

    def _begin(self, inherited: dict[str, str]) -> None:
        head = _HEADER.match(self.data)
        lines = re.sub("//.*", "", head[1].decode("latin-1")) if head else ""
        own = {key: text.strip('" ') for key, text in _HEADER_ENTRY.findall(lines)}
        self.header = own or inherited
        self._at = self._body = head.end() if head else 0
        self.binary = self.header.get("format") == "binary"

    def pieces(self) -> Iterator["FoamFile"]:
        """The file of each rank inside a collated file; any other file is its own one piece."""
        if self.header.get("class") != "decomposedBlockData":
            yield self
            return
        header: dict[str, str] = {}
        while size := self._next():
            if not size.isdecimal() or self._next() != "(":
                raise self.damaged("a rank's block has no length")
            piece, stop = copy(self), self._at + int(size)
            if self.data[stop : stop + 1] != b")":
                raise self.damaged("a rank's block ends early")
            piece.data, self._at = self.data[self._at : stop], stop + 1
            piece._begin(header)  # only the first has a header
            header = piece.header
            yield piece

    def damaged(self, cause: str) -> ModescopeError:
        return ModescopeError(
            f"{self.path} is truncated or damaged ({cause}). Copy or write it again."
        )

    @cached_property
    def root(self) -> Entry:
        self._at = self._body
        return self._dictionary("")

    def leading_list(self, key: str) -> Numbers | None:
        """The list of an entry near the top of the file, found without parsing what follows it."""
        head = re.compile(rb"\n%b\s+nonuniform\s+List<(\w+)>" % key.encode())
        found = head.search(self.data, self._body, self._body + 400)
        if (
            not found
            or found[1].decode() not in WIDTHS
            or b"/*" in self.data[self._body : found.end()]
        ):
            return None
        self._at = found.end()
        return self._list(found[1].decode())

    def dtype(self, kind: str) -> np.dtype[np.generic]:
        """How binary lists of `kind` are stored."""
        arch = self.header.get("arch", "")
        name, letter, bits = ("label", "i", 32) if kind == "label" else ("scalar", "f", 64)
        if stated := re.search(rf"{name}=(32|64)", arch):
            bits = int(stated[1])
        return np.dtype(f"{'>' if 'MSB' in arch else '<'}{letter}{bits // 8}")

    def next_list(self, kind: str) -> Array:
        """The next bare list, as in the files of a mesh."""
        return self.values(self._list(kind))

    def faces(self) -> tuple[Array, Array]:
        """A list of faces: where each starts (F + 1,), and the points of all."""
        if self.header.get("class") == "faceCompactList":
            return self.next_list("label"), self.next_list("label")
        if self.binary:
            raise self.damaged("binary faces must be a faceCompactList")
        found = self._list("vector")
        # Each face is `size(points)`; -1 marks its opening bracket.
        text = self.data[found.start : found.stop].replace(b"(", b" -1 ")
        flat = self._parse(text, 0, len(text), np.int64)
        marks = np.flatnonzero(flat == -1)
        if len(marks) != found.count:
            raise self.damaged(f"{len(marks)} of {found.count} faces")
        return np.r_[0, np.cumsum(flat[marks - 1])], np.delete(flat, np.r_[marks, marks - 1])

    def named_list(self) -> dict[str, Entry]:
        """A list of named dictionaries, as in `boundary`."""
        while self._required() != "(":
            pass
        return self._dictionary(")").children

    def values(self, found: Numbers) -> Array:
        """(count,) or (count, width)."""
        width = WIDTHS[found.kind]
        size = width * (1 if found.repeated else found.count)
        if self.binary and not found.repeated:
            flat = np.frombuffer(self.data, self.dtype(found.kind), size, found.start)
        else:
            dtype = np.int64 if found.kind == "label" else np.float64
            flat = self._parse(self.data, found.start, found.stop, dtype)
        if flat.size != size:
            raise self.damaged(f"{flat.size} numbers in a list of {size}")
        if found.repeated:
            flat = np.tile(flat, found.count)
        return flat.reshape(found.count, width) if width > 1 else flat

    def expand(self, words: list[str], depth: int = 0) -> list[str]:
        """`words` with each `$name` replaced by that entry of this file or of one it includes."""
        expanded: list[str] = []
        for word in words:
            entry = self._visible.get(word.strip("${}:/")) if word[0] == "$" else None
            follow = entry is not None and depth < _MAX_NESTING and len(expanded) < 100
            expanded += self.expand(entry.words, depth + 1) if entry and follow else [word]
        return expanded

    def constants(self, entry: Entry) -> list[float]:
        """The numbers that end an entry such as `nu [0 2 -1 0 0 0 0] 1e-5` or `uniform (1 0 0)`."""
        text = " ".join(self.expand(entry.words)).rpartition("]")[2].removeprefix("uniform")
        try:
            return [float(word) for word in text.split() if word not in "()"]
        except ValueError:
            return []

    @cached_property
    def _visible(self) -> dict[str, Entry]:
        visible: dict[str, Entry] = {}
        for key, entry in self.root.children.items():
            if key.startswith("#include") and entry.words and self._depth < 3:
                name = entry.words[0].strip('"').replace("$FOAM_CASE", "..").replace("<case>", "..")
                if included := locate(self.path.parent / name):
                    visible.update(FoamFile(included, depth=self._depth + 1)._visible)
            visible[key] = entry
        return visible

    def _parse(self, data: bytes, start: int, stop: int, dtype: type[np.generic]) -> Array:
        try:
            return parse_numbers(data, start, stop, dtype)
        except (ValueError, DeprecationWarning):
            raise self.damaged("a list holds something other than numbers") from None

    def _next(self) -> str:
        match = _TOKEN.match(self.data, self._at)
        assert match is not None  # every part of the pattern is optional
        self._at = match.end()
        return (match[1] or b"").decode("latin-1")

    def _required(self) -> str:
        if not (token := self._next()):
            raise self.damaged("it ends in the middle of an entry")
        return token

    def _dictionary(self, closing: str, depth: int = 0) -> Entry:
        entry = Entry(self._at, self._at)
        if depth > _MAX_NESTING:
            raise self.damaged("its braces do not close")
        while (key := self._required() if closing else self._next()) != closing:
            start = self._at
            if key.startswith("#"):
                line = self.data[start : start + 1000].partition(b"\n")[0].partition(b"}")[0]
                self._at += len(line)
                words = line.decode("latin-1").split()
                entry.children[f"{key} {start}"] = Entry(start, self._at, words)
            elif key != ";":
                is_dictionary = self._required() == "{"
                self._at = self._at if is_dictionary else start
                value = self._dictionary("}", depth + 1) if is_dictionary else self._value()
                entry.children[key] = value
        entry.stop = self._at - len(closing)
        return entry

    def _value(self) -> Entry:
        entry = Entry(self._at, self._at)
        open_brackets = 0
        while (word := self._required()) != ";" or open_brackets:
            if word.startswith("List<") and word[5:-1] in WIDTHS:
                entry.numbers = self._list(word[5:-1])
                continue
            open_brackets += (word in "({") - (word in ")}")
            entry.words.append(word)
            if word == "}" and not open_brackets:  # `#eval{...}` needs no semicolon
                entry.stop = self._at
                return entry
        entry.stop = self._at - 1
        return entry

    def _list(self, kind: str) -> Numbers:
        word = self._required()
        if not word.isdecimal():
            raise self.damaged(f"a list starts with {word[:20]!r} in place of its length")
        count, before = int(word), self._at
        bracket = self._next()
        start = self._at
        if bracket not in ("(", "{"):
            if count:
                raise self.damaged("a list has no body")
            self._at = before
            return Numbers(kind, 0, before, before)
        if bracket == "{":
            stop = self.data.find(b"}", start)
        elif self.binary:
            stop = start + count * WIDTHS[kind] * self.dtype(kind).itemsize
        elif kind in ("label", "scalar") or not count:
            stop = self.data.find(b")", start)
        else:
            stop = self._end_of_nested(start)
        if stop < 0 or self.data[stop : stop + 1] not in (b")", b"}"):
            raise self.damaged(f"a list of {count} values ends early")
        self._at = stop + 1
        return Numbers(kind, count, start, stop, bracket == "{")

    def _end_of_nested(self, start: int) -> int:
        # No semicolon stands inside a list, and finding one is far quicker than a pattern search.
        semicolon: int = self.data.find(b";", start)
        if semicolon >= 0:
            return int(self.data.rfind(b")", start, semicolon))
        end = _LIST_OF_LISTS_END.search(self.data, max(start, len(self.data) - 4096))
        end = end or _LIST_OF_LISTS_END.search(self.data, start)
        return end.end() - 1 if end else -1
