"""Installs real CUDA clients, and checks each under plain `ptx2amd exec`."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from support import paths
from support.rocm import ON_ROCM

from .environments import FOLDER, LLAMA, OPENMM, PYTHON, TORCH

# The first environment has the Python that runs the checks.
CLIENTS = {
    "pytorch": [TORCH],
    "llama": [TORCH, LLAMA],
    "cupy": [PYTHON],
    "numba": [PYTHON],
    "pycuda": [PYTHON],
    "jax": [PYTHON],
    "openmm": [OPENMM],
}
# What also runs through AMD's real runtime, unless a device is chosen.
ON_REAL_HIP = ["pytorch/ppo", "llama/flash_attention"]


def run(name, device):
    client, _, checks = name.partition("/")
    prefix = CLIENTS[client][0].prefix
    script = Path(__file__).with_name("checks") / f"use_{client}.py"
    # As `conda activate` leaves them.
    activated = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "CONDA_PREFIX": str(prefix)}
    start = [paths.PTX2AMD, "exec", "--device", device]
    if device.startswith("rocm:"):
        start = [ON_ROCM, device.removeprefix("rocm:"), paths.PTX2AMD, "exec"]
    command = [*start, "--", prefix / "bin/python", "-B", script]
    print(f"== {client} on {device}", flush=True)
    return subprocess.run([*command, *filter(None, checks.split(","))], env=os.environ | activated).returncode == 0


def main():
    parser = argparse.ArgumentParser(
        "./dev clients",
        description=__doc__,
        epilog=f"They take about 20 GB, in PTX2AMD_CLIENTS_DIR ({FOLDER}). CLIENT/list names a client's checks.",
    )
    parser.add_argument("names", nargs="*", metavar="CLIENT[/CHECK,...]", help=f"default: {', '.join(CLIENTS)}")
    parser.add_argument(
        "--device",
        action="append",
        help="rocm:ARCH runs on-rocm; default: sim:gfx1200 and sim:gfx942",
    )
    options = parser.parse_args()
    names = options.names or list(CLIENTS)
    for client in (name.partition("/")[0] for name in names):
        for environment in CLIENTS.get(client) or parser.error(f"there is no client '{client}'"):
            environment.install()
    devices = options.device or ["sim:gfx1200", "sim:gfx942"]
    runs = [(name, device) for device in devices for name in names]
    if not options.device and (through_hip := [name for name in ON_REAL_HIP if name.partition("/")[0] in names]):
        subprocess.run([paths.ROOT / "dev", "install-rocm"], check=True)
        runs += [(name, device.replace("sim:", "rocm:")) for device in devices for name in through_hip]
    failed = [f"{name} on {device}" for name, device in runs if not run(name, device)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


main()
