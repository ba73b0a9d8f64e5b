"""Writes a fuzzer's first inputs and its dictionary. Usage: seeds.py READER FOLDER DICTIONARY"""

import io
import random
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from support import paths

EM_CUDA = 190
TESTS = Path(__file__).parent.parent
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.global .u32 counter = 1;
.global .u64 pointer = counter;
.visible .entry k(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.u64 [pointer], a; }
"""


def output(*command, text=""):
    """What the command writes to the file that follows its last word."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input.ptx").write_text(text)
        subprocess.run([*command, "output"], cwd=folder, check=True)
        return Path(folder, "output").read_bytes()


def host_object(section, contents, *flags):
    source = f".section {section}\n.byte {','.join(map(str, contents))}\n"
    return output(paths.CLANG, "-x", "assembler", "input.ptx", *flags, "-o", text=source)


def archive(members):
    header = "{:16}{:12}{:6}{:6}{:8}{:<10}`\n".format
    parts = (
        header(name, "", "", "", "", len(data)).encode() + data + b"\n" * (len(data) % 2) for name, data in members
    )
    return b"!<arch>\n" + b"".join(parts)


def fatbin(kind, flags, stored):
    entry = struct.pack("<HHIQ6I3Q", kind, 1, 72, len(stored), len(stored), 0, 0, 80, 64, 4, flags, 0, len(KERNEL))
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 72 + len(stored)) + entry + b"k.cu\0\0\0\0" + stored


def fatbins():
    text = KERNEL.encode()
    lz4 = bytes([0xF0, len(text) - 15]) + text
    zstd = struct.pack("<IBB", 0xFD2FB528, 0x20, len(text)) + (len(text) << 3 | 1).to_bytes(3, "little") + text
    seeds = [
        fatbin(1, 0, text),
        fatbin(1, 0x2000, lz4),
        fatbin(1, 0x8000, zstd),
        fatbin(2, 0, b""),
        fatbin(256, 0, b""),
    ]
    host = host_object(".nv_fatbin", seeds[1] + seeds[3], "-c")
    library = host_object(
        "__nv_relfatbin", seeds[2], "-shared", "-s", "-Wl,-rpath=.,-z,max-page-size=16", "-fuse-ld=lld", "-nostartfiles"
    )
    seeds += [host, library, archive([("//", b"a_long_name.o/\n"), ("/0", host), ("b.o/", host)])]
    for section, contents in ((".nv_debug_ptx_txt", text.replace(b"\n", b"\0")), (".ptx2amd.ptx", seeds[0])):
        elf = host_object(section, contents, "-c")
        cubin = elf[:18] + struct.pack("<H", EM_CUDA) + elf[20:]
        seeds += [cubin, fatbin(2, 0, cubin)]
    return seeds, [".nv_fatbin", "__nv_relfatbin", ".dynamic", ".dynstr", "!<arch>\n", "\x7fELF", "//  "]


def objects():
    compile_for = [paths.PTX2AMD, "input.ptx", "--arch"]
    seeds = [output(*compile_for, arch, "-o", text=KERNEL) for arch in ("gfx1200", "gfx1100,gfx942:xnack-")]
    seeds.append(output(*compile_for, "gfx9-4-generic", "--variables=import", "-o", text=KERNEL))
    seeds.append(output(*compile_for, "gfx1200", "--probes=check,debug", "-o", text=KERNEL))
    source = "int __attribute__((device)) x, __attribute__((device)) *p = &x; __attribute__((global)) void k(int) {}"
    native = ["-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", "-O2"]
    seeds.append(output(paths.CLANG, *native, "--offload-arch=gfx90a", "input.ptx", "-o", text=source))
    words = {word.decode() for seed in seeds for word in re.findall(rb"[\w.:+-]{4,40}", seed)}
    return seeds, sorted(words)


def arrays():
    seeds = [b"f32:-1.5e3", b"bf16:inf", b"i8:-128", b"u64:0xff"]
    for array in (
        np.eye(3, dtype="f4"),
        np.array(7),
        np.zeros((0, 2), "c8"),
        np.ones((2, 3), "?").T,
        np.ones(2, ">u2"),
    ):
        for version in (1, 2, 3):
            file = io.BytesIO()
            np.lib.format.write_array(file, array, (version, 0))
            seeds.append(file.getvalue())
    return seeds, ["'descr':", "'shape':", "'fortran_order':", "True", "'<f8'", "'|V3'", "4294967296,", "nan", "0x1p"]


def cache_scripts():
    store = b"\xff\x00\x00\x06object\x08warnings"
    return [store + bytes([0, step, 4]) + b"1234" for step in range(8)], ["ptx2amd cache entry 1\n", "K", "M", "G"]


def small_dwarf():
    """PTX with a `struct { int m[2]; } *p` in a register, in few enough bytes for mutations to meet its types."""
    unit, variable, base = [17, 1], [52, 0, 3, 8, 73, 17, 2, 10], [36, 0, 62, 11, 11, 11]
    array, subrange, pointer = [1, 1, 73, 17], [33, 0, 55, 11], [15, 0, 73, 17]
    record, member = [19, 1, 11, 11], [13, 0, 3, 8, 73, 17, 56, 11]
    forms = enumerate((unit, variable, base, array, subrange, pointer, record, member), 1)
    abbrev = [byte for code, form in forms for byte in (code, *form, 0, 0)] + [0]
    # The types are at offsets 12, 15, 20 and 28.
    entries = [1, 3, 5, 4, 4, 12, 5, 2, 0, 7, 8, 8, ord("m"), 0, 15, 0, 0, 6, 20, 2, ord("p"), 0, 28, 2, 144, 37, 0]
    info = struct.pack("<IHIB", 7 + len(entries), 2, 0, 8) + bytes(entries)
    sections = {"abbrev": abbrev, "info": info}.items()
    return ".version\n" + "".join(
        f".section .debug_{name}\n.b8 {','.join(map(str, data))}\n" for name, data in sections
    )


def commands():
    source = "enum E { e }; struct B { int b : 3; }; struct S : B { union { float m[2][2]; E n; }; };"
    source += "__attribute__((global)) void k(S *p) { S s = *p, &r = s; }"
    cuda = ["-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib", "-w", "-S", "-g", "-O0", "input.ptx", "-o"]
    compiled = re.sub(r"[ \t]*//.*", "", output(paths.CLANG, *cuda, text=source).decode())
    compiled = re.sub(r"(?<=\d)\n\.b8 (?=\d)", ",", re.sub(r"(?m)^\s*\.(loc|reg|file)\b.*\n", "", compiled))
    expressions = ["p->m[1] % 3 == -0x1fu", "*(&p[0].m[0] + 1) << 2 | ~%r1", "!threadIdx.x ? 1.5e3f / .1 : p - p", "*p"]
    seeds = [f"{text}\f{ptx}".encode() for text in expressions for ptx in (small_dwarf(), compiled)]
    suppressions = "# Why\r\nleaks: a*b # and why\r\n\r\n*:k.cu:4\r\n"
    seeds += [suppressions.encode(encoding) + b"\fa to b" for encoding in ("utf-8", "utf-8-sig", "utf-16")]
    seeds += [b"races,leaks", b"void (anonymous namespace)::f<" + b"g<h<int>(*)()>, " * 8 + b"&x::operator<< >(int)"]
    words = "|| && == != <= >> -> true this 4294967295 0x8000000000000000 1e308 ull .b32 .b64 .debug_loc ld.param."
    return seeds, words.split()


WIDTHS = (8, 16, 32, 64, 128)
REGISTERS = ".reg .pred r1_<9>;\n" + "".join(f".reg .b{bits} r{bits}_<9>;\n" for bits in WIDTHS)
AROUND = f""".version 9.0
.target sm_100
.global .b32 g[8];
.const .b64 c = g;
.func (.param .b32 y) f(.param .b8 x[4]) {{ ret; }}
.entry k(.param .b64 p) {{
{REGISTERS}.shared .b64 s[8];
.local .b32 l[8];
.param .b32 x;
L:
%s
}}
"""


def instance(rng, pattern, sets):
    """A guess at an instruction that fits a row of the table of forms. Most are right."""
    chosen = {name: rng.choice(words.split()) for name, words in re.findall(r"(\w+) = ([^;]+)", sets)}
    while "{" in pattern:
        pattern = re.sub(r"{([^{}]*)}", lambda group: rng.choice(("", group[1])), pattern)
    opcode, _, operands = pattern.partition(" ")
    words = [rng.choice(word.split("|")) for word in opcode.split(".")]

    def operand(match):
        prefix, kind, doubled, count = match.groups()
        kind = chosen.get(kind, kind)
        if prefix == "#" or kind == "label":
            return "L" if kind == "label" else rng.choice("0148")
        lane, _, lanes = re.sub(r"^\D*", "", kind).partition("x")
        bits = 1 if kind == "pred" else int(lane if lane.isdigit() else 8) * int(lanes or 1) * (2 if doubled else 1)
        size = re.sub(r"\D", "", chosen[count] if count in words else count or "") or rng.choice("1124")
        registers = [f"r{bits}_{i % 9}" for i in range(1 if count is None else int(size))]
        return registers[0] if count is None else "{" + ", ".join(registers) + "}"

    operands = re.sub(r"(?<![\w+])\[\w+\]", "[r64_1]", operands)
    operands = re.sub(r"([#=-]?)\w+(?:\.sel)?:(\w+)(\*2)?\+?(?:\[([\w/]*)\])?", operand, operands)
    return ".".join(chosen.get(word, word) for word in words) + f" {operands};"


def instances():
    rng = random.Random(0)
    rows = subprocess.run([paths.PTX2AMD, "--list-forms"], capture_output=True, text=True, check=True).stdout
    return [AROUND % instance(rng, *row.split("\t")[1:]) for row in rows.splitlines() for _ in range(6)]


def ptx(more=list):
    files = [*TESTS.glob("cases/*.ptx"), *TESTS.glob("lit/[CLPW]*/*.ptx")]
    texts = [re.sub(r"\s*//.*", "", file.read_text()) for file in files]
    texts += more()
    texts.append(KERNEL + "\f" + KERNEL.replace("entry k", "func f").replace(".global .u32", ".weak .global .u32"))
    seeds = [text.encode() for text in texts] + [KERNEL.encode("utf-16"), KERNEL.encode("utf-8-sig")]
    return seeds, sorted({word for text in texts for word in re.findall(r"[.%][A-Za-z][\w:]{1,30}", text)})


def main(reader, folder, dictionary):
    makers = {"Ptx": lambda: ptx(instances), "Outline": ptx, "Fatbin": fatbins, "Object": objects, "Array": arrays}
    seeds, words = (makers | {"Cache": cache_scripts, "Commands": commands})[reader]()
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        Path(folder, f"seed{index}").write_bytes(seed)
    lines = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
    Path(dictionary).write_text("".join(f'"{line}"\n' for line in lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
