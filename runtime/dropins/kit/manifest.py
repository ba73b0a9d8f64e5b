"""Reads a drop-in library's manifest. docs/internals/drop-ins.md describes the format."""

import dataclasses
import itertools
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

DRIVER = Path(__file__).parent.parent / "cuda" / "cuda.manifest"
ROW = re.compile(
    r"(?P<result>[\w:* ]+[ *])?(?P<pattern>[\w{},<>]+)(?:\((?P<parameters>[^()]*)\))?"
    r"(?: \+(?P<per_thread>\w+))?(?: = (?P<meaning>.+))?"
)
FUNCTION = re.compile(r"[\w:]+(<[\w:, ]+>)?")

# The CUDA releases that a line is limited to, or None for a line that is the same in all.
Releases = frozenset[int] | None


@dataclasses.dataclass(frozen=True)
class Soname:
    name: str
    releases: frozenset[int]
    version: str
    symbol_version: str

    def has(self, releases: Releases) -> bool:
        return releases is None or self.releases <= releases


@dataclasses.dataclass(frozen=True)
class Status:
    code: int
    name: str
    text: str


@dataclasses.dataclass(frozen=True)
class Call:
    name: str
    result: str  # Empty for a call that returns a status, and so runs in the kit's frame.
    parameters: str
    per_thread: str  # The suffix of the form in which stream 0 is the per-thread stream.
    meaning: str  # Empty if the library defines a function of the same name.
    releases: Releases

    @property
    def arguments(self) -> list[str]:
        return re.findall(r"(\w+)\s*(?:,|$)", self.parameters)

    @property
    def exports(self) -> list[str]:
        return [self.name, self.name + self.per_thread] if self.per_thread else [self.name]

    def statement(self, namespace: str) -> str:
        """The meaning as C++, in which `...` has become the arguments that it does not name."""
        meaning = self.meaning or f"{namespace}::{self.name}"
        if FUNCTION.fullmatch(meaning):
            return f"{meaning}({', '.join(self.arguments)})"
        named = re.findall(r"\w+", meaning)
        return meaning.replace("...", ", ".join(name for name in self.arguments if name not in named))


@dataclasses.dataclass(frozen=True)
class Unsupported:
    name: str
    result: str  # Empty for the library's own status.
    is_quiet: bool
    releases: Releases


def expand(pattern: str) -> list[str]:
    """The names that a pattern with braces stands for, as in a shell."""
    names: list[str] = []
    current = [""]
    outer: list[tuple[list[str], list[str]]] = []
    for token in re.findall(r"[{},]|[^{},]+", pattern):
        if token == "{":
            outer.append((names, current))
            names, current = [], [""]
        elif token == ",":
            names, current = names + current, [""]
        elif token == "}":
            endings = names + current
            names, starts = outer.pop()
            current = [start + ending for start in starts for ending in endings]
        else:
            current = [start + token for start in current]
    if outer:
        raise ValueError(f"a brace is not closed in {pattern}")
    return names + current


def statements(path: Path) -> Iterator[tuple[str, str]]:
    """Each statement with its place. One goes on over the indented lines that follow it."""
    text = re.sub(r"^ *#.*", "", path.read_text(), flags=re.M)
    for match in re.finditer(r"^\S.*(\n .*)*", text, re.M):
        line = text.count("\n", 0, match.start()) + 1
        yield f"{path}:{line}", " ".join(match[0].split())


class Manifest:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.sonames: list[Soname] = []
        self.headers: list[str] = []
        self.includes: list[tuple[str, Releases]] = []
        self.settings: dict[str, str] = {}
        self.statuses: list[Status] = []
        self.roles: dict[str, str] = {}
        self.families: dict[str, dict[str, str]] = {}
        self.calls: dict[tuple[str, Releases], Call] = {}
        self.unsupported: list[Unsupported] = []
        self._releases: Releases = None
        self._driver: Manifest | None = None
        self._read(path)

    def calls_of(self, soname: Soname) -> list[Call]:
        return [call for call in self.calls.values() if soname.has(call.releases)]

    def unsupported_of(self, soname: Soname) -> list[Unsupported]:
        """A row of its own takes a name off the list."""
        implemented = {name for call in self.calls_of(soname) for name in call.exports}
        return [entry for entry in self.unsupported if soname.has(entry.releases) and entry.name not in implemented]

    def exports_of(self, soname: Soname) -> list[str]:
        implemented = [name for call in self.calls_of(soname) for name in call.exports]
        return implemented + [entry.name for entry in self.unsupported_of(soname)]

    def _read(self, path: Path) -> None:
        for place, statement in statements(path):
            try:
                self._add(path, statement)
            except (ValueError, LookupError) as error:
                raise SystemExit(f"{place}: error: {error}") from error

    def _add(self, path: Path, statement: str) -> None:
        keyword, _, rest = statement.partition(" ")
        words = rest.split()
        pairs = dict(word.split("=", 1) for word in words if "=" in word)
        plain = [word for word in words if "=" not in word]
        if keyword == "use":
            self._read(path.parent / rest)
        elif keyword == "soname":
            releases = frozenset(map(int, pairs["cuda"].split(",")))
            self.sonames += [Soname(name, releases, pairs["version"], pairs.get("symbols", name)) for name in plain]
        elif keyword == "headers":
            self.headers += words
        elif keyword == "include":
            self.includes += [(header, self._releases) for header in words]
        elif keyword in ("namespace", "scope", "status-table", "on-failure", "around"):
            self.settings[keyword] = rest
        elif keyword == "statuses":
            self._add_statuses(*shlex.split(rest))
        elif keyword == "roles":
            self.roles |= pairs
        elif keyword == "family":
            self.families[words[0]] = pairs
        elif keyword == "only":
            self._releases = None if rest == "all" else frozenset(map(int, words))
        elif keyword == "unsupported":
            names = itertools.chain.from_iterable(map(expand, plain))
            result, is_quiet = pairs.get("result", ""), pairs.get("quietly") == "yes"
            self.unsupported += [Unsupported(name, result, is_quiet, self._releases) for name in names]
        else:
            self._add_row(statement)

    def _add_statuses(self, prefix: str, *entries: str) -> None:
        for entry in entries:
            head, _, text = entry.partition(":")
            name, _, number = head.partition("=")
            code = int(number) if number else self.statuses[-1].code + 1 if self.statuses else 0
            self.statuses.append(Status(code, prefix + name, text or name.lower().replace("_", " ")))

    def _add_row(self, statement: str) -> None:
        row = ROW.fullmatch(statement)
        if not row:
            raise ValueError("this is neither a directive nor a call")
        parts = row.groupdict("")
        if row["parameters"] is None:
            model = self._find(parts["meaning"].rpartition("::")[2])
            parts |= {"parameters": model.parameters, "per_thread": model.per_thread}
        for member in self._members(parts):
            for name in expand(member.pop("pattern")):
                if (name, self._releases) in self.calls:
                    raise ValueError(f"{name} has two rows")
                self.calls[name, self._releases] = Call(name=name, releases=self._releases, **member)

    def _members(self, parts: dict[str, str]) -> Iterator[dict[str, str]]:
        """The row for each member of the families that its name mentions."""
        family = next((name for name in self.families if f"<{name.lower()}>" in parts["pattern"].lower()), None)
        if not family:
            yield parts
            return
        for letters, type_name in self.families[family].items():
            pattern = parts["pattern"].replace(f"<{family}>", letters).replace(f"<{family.lower()}>", letters.lower())
            typed = {key: re.sub(rf"\b{family}\b", type_name, text) for key, text in parts.items()}
            yield from self._members(typed | {"pattern": pattern})

    def _find(self, name: str) -> Call:
        """An earlier row of this manifest, or one of the driver's."""
        if (name, None) in self.calls:
            return self.calls[name, None]
        if self.path.name == DRIVER.name:
            raise LookupError(f"there is no row for {name} to take the parameters from")
        self._driver = self._driver or Manifest(DRIVER)
        return self._driver._find(name)
