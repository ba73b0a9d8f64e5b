"""A double of ROCm's maths libraries, which records its arguments in ROCM_DOUBLE_LOG and computes nothing."""

import re
import subprocess

from . import paths
from .runtime import HIP_DOUBLE

ON_HIP = {"PTX2AMD_DEVICE": "hip", "PTX2AMD_HIP_LIBRARY": str(HIP_DOUBLE), "HIP_DOUBLE_TARGETS": "gfx1200"}
SOURCE = """#include <stdio.h>
#include <stdlib.h>
typedef struct { long words[18]; } Stacked;
#define DOUBLE(name, creates, status) \\
  int name(long a, long b, long c, long d, long e, long f, Stacked rest) { \\
    return record(#name, creates, (long[]){a, b, c, d, e, f}, rest.words), status; \\
  }
static void record(const char *name, int creates, long *first, long *rest) {
  FILE *log = fopen(getenv("ROCM_DOUBLE_LOG"), "a");
  fputs(name, log);
  for (int i = 0; i < 24; ++i)
    fprintf(log, " %ld", i < 6 ? first[i] : rest[i - 6]);
  fputs("\\n", log);
  fclose(log);
  if (creates)
    *(void **)first[0] = malloc(1);
}
"""


def build_double(folder, statuses):
    """Each function returns its status. One that creates something gives it an address."""
    source = SOURCE
    for name, status in statuses.items():
        source += f"DOUBLE({name}, {int(bool(re.search('[cC]reate(?!Identity)', name)))}, {status})\n"
    command = [paths.CLANG, "-shared", "-fPIC", "-xc", "-", "-o", folder / "rocm.so"]
    subprocess.run(command, input=source, text=True, check=True)
    return folder / "rocm.so"


def calls_in(log):
    """The name and the words of each."""
    return [(name, list(map(int, words))) for name, *words in map(str.split, log.read_text().splitlines())]


def providers(trace):
    """Each call's name, with what served it."""
    return set(re.findall(r'^(?:.* )?(\w+)\(.*, servedBy="(.*?)"\)', trace.read_text(), re.M))
