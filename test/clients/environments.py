"""The real clients, at pinned versions from conda-forge and PyPI."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import paths

FOLDER = Path(os.environ.get("PTX2AMD_CLIENTS_DIR", paths.ROOT / ".clients")).resolve()


@dataclass
class Environment:
    name: str
    conda: str
    pip: str = ""
    cuda: str = "12.9"

    @property
    def prefix(self):
        return FOLDER / self.name

    def install(self):
        """Does nothing if these packages were installed before."""
        record, wanted = self.prefix / "installed.txt", f"{self.conda}\n{self.pip}\n"
        if record.exists() and record.read_text() == wanted:
            return
        if not shutil.which("micromamba"):
            raise SystemExit("dev: the clients come from conda-forge; install micromamba first")
        verb = "install" if (self.prefix / "conda-meta").exists() else "create"
        command = ["micromamba", verb, "--yes", "--quiet", "--prefix", self.prefix, "--channel", "conda-forge"]
        # Without NVIDIA's driver, conda would choose the builds for the CPU.
        subprocess.run([*command, *self.conda.split()], env=os.environ | {"CONDA_OVERRIDE_CUDA": self.cuda}, check=True)
        if self.pip:
            subprocess.run([self.prefix / "bin/pip", "install", "--quiet", *self.pip.split()], check=True)
        record.write_text(wanted)


TORCH = Environment(
    "torch",
    "python=3.13 pytorch=2.10.0=cuda129* triton=3.6.0 cuda-cudart-dev=12.9 numpy=2.5 pip",
    "transformers==5.27.1 expecttest==0.3.0 hypothesis==6.179.0 gguf==0.19.0 sentencepiece==0.2.3",
)
LLAMA = Environment("llama", "llama.cpp=7880=cuda129*")
PYTHON = Environment(
    "py",
    "python=3.13 cuda-version=12.9 cupy=13.4.1 pycuda=2025.1.2 cuda-nvcc-impl libnvjitlink numpy=2.4 pip",
    "numba==0.68.1 numba-cuda==0.30.4 cuda-bindings==12.9.11 cuda-core==1.3.1 jax==0.12.1 jaxlib==0.12.1 "
    "jax-cuda12-plugin==0.12.1",
)
OPENMM = Environment("openmm", "python=3.13 openmm=8.6.1", cuda="13.0")
