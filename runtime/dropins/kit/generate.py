"""generate.py MANIFEST FOLDER: writes a drop-in library's exports, declarations and version scripts."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from manifest import Call, Manifest, Releases, Soname, Unsupported

REFUSE = "int ptx2amdRefuse(const char *name, int quietly);"
# In the order of kit::Roles.
ROLES = (
    "unsupported",
    "invalidValue",
    "invalidHandle",
    "outOfMemory",
    "notInitialized",
    "executionFailed",
    "internalError",
)


class Generator:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.namespace = manifest.settings.get("namespace", "ptx2amd::kit")
        self.common_calls = [call for call in manifest.calls.values() if call.releases is None]
        self.common_unsupported = set.intersection(*(set(manifest.unsupported_of(name)) for name in manifest.sonames))

    def export(self, call: Call) -> str:
        statement = call.statement(self.namespace)
        if call.result:
            return f"PTX2AMD_EXPORT {call.result}{call.name}({call.parameters}) noexcept {{ return {statement}; }}"
        arguments = ", ".join(call.arguments)
        wrapper, *needed = self.manifest.settings.get("around", " ").split(" ")
        if wrapper and set(needed) <= set(call.arguments):
            statement = f'{wrapper}("{arguments}", {", ".join(needed)}, [&] {{ {statement}; }})'
        scope = self.manifest.settings.get("scope")
        enter = f'{scope} scope("{call.name}"); ' if scope else ""
        return "\n".join(
            f"PTX2AMD_EXPORT int {name}({call.parameters}) {{\n"
            f'  kit::Frame frame("{name}", "({arguments})", kit::DefaultStream::{stream});\n'
            f"  try {{ {enter}{statement}; }} catch (...) {{ frame.catchFailure(); }}\n"
            f"  return frame.finish({arguments});\n}}"
            for name, stream in zip(call.exports, ("Legacy", "PerThread"), strict=False)
        )

    def exports(self, calls: list[Call], wanted: Iterable[Releases]) -> list[str]:
        """They have a namespace of their own, so a meaning spells out the namespace of a function that is exported."""
        includes = [f'#include "{header}"' for header, releases in self.manifest.includes if releases in wanted]
        body = map(self.export, calls)
        return ['#include "kit/Frame.h"', *includes, f"namespace {self.namespace}::exported {{", *body, "}"]

    def refusals(self, entries: Iterable[Unsupported]) -> list[str]:
        """Both C and C++. They read no argument, so they need no signature. A long fills any kind of result."""
        return [
            f'__attribute__((visibility("default"))) long {entry.name}(void) '
            f"{{ return ptx2amdRefuse(__func__, {int(entry.is_quiet)}){f', {entry.result}' if entry.result else ''}; }}"
            for entry in sorted(entries, key=lambda entry: entry.name)
        ]

    def description(self) -> list[str]:
        statuses, roles, settings = self.manifest.statuses, self.manifest.roles, self.manifest.settings
        rows = ", ".join(f'{{{status.code}, "{status.name}", {json.dumps(status.text)}}}' for status in statuses)
        codes = {status.name: str(status.code) for status in statuses}
        names = [roles.get(role, roles["unsupported"]) for role in ROLES]
        fields = [
            settings.get("status-table", "statuses"),
            f"{{{', '.join(codes.get(name, name) for name in names)}}}",
            "DriverResults::Kept" if "status-table" in settings else "DriverResults::Converted",
            settings.get("on-failure", "nullptr"),
        ]
        table = [f"static constexpr Status statuses[] = {{{rows}}};"] if statuses else []
        return ["namespace ptx2amd::kit {", *table, f"const Library library{{{', '.join(fields)}}};", "}"]

    def soname_source(self, soname: Soname) -> list[str]:
        release = max(soname.releases)
        version = soname.version.replace(".", ", ")
        lines = [
            f"#define PTX2AMD_CUDA_RELEASE {release}",
            '#include "kit/Soname.h"',
            f'const ptx2amd::kit::Soname ptx2amd::kit::soname{{"{soname.name}", {release}, {{{version}}}}};',
        ]
        if calls := [call for call in self.manifest.calls_of(soname) if call.releases]:
            lines += self.exports(calls, [releases for _, releases in self.manifest.includes if soname.has(releases)])
        unsupported = set(self.manifest.unsupported_of(soname)) - self.common_unsupported
        return [*lines, 'extern "C" {', REFUSE, *self.refusals(unsupported), "}"]

    def version_script(self, soname: Soname) -> list[str]:
        version = "" if soname.symbol_version == "none" else soname.symbol_version
        return [f"{version} {{ global:", *(f"{name};" for name in self.manifest.exports_of(soname)), "local: *; };"]

    def files(self) -> dict[str, list[str]]:
        own = [call for call in self.manifest.calls.values() if not call.meaning]
        declarations = [f"{call.result or 'void '}{call.name}({call.parameters});" for call in own]
        files = {
            "Calls.h": ["#pragma once", f"namespace {self.namespace} {{", *declarations, "}"],
            "Calls.def": [f"CALL({c.name}, ({c.parameters}), ({', '.join(c.arguments)}))" for c in own]
            + ["#undef CALL"],
            "Exports.cpp": self.exports(self.common_calls, [None]) + self.description(),
            "Unsupported.c": [REFUSE, *self.refusals(self.common_unsupported)],
        }
        for soname in self.manifest.sonames:
            files[f"{soname.name}.cpp"] = self.soname_source(soname)
            files[f"{soname.name}.map"] = self.version_script(soname)
        return files


def main(manifest: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in Generator(Manifest(manifest)).files().items():
        path, text = folder / name, "\n".join([f"/* Generated from {manifest.name}. */", *lines, ""])
        if not path.exists() or path.read_text() != text:  # What has not changed is not compiled again.
            path.write_text(text)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
