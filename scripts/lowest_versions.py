"""Run tests under the oldest Python and libraries that pyproject.toml allows.

    python scripts/lowest_versions.py [PYTEST ARGUMENTS]

It needs micromamba and a C compiler. The environment is kept in --prefix for the next run.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXTRAS = ("petsc", "plot")
TEST_TOOLS = ("pytest", "pytest-xdist", "pandas", "pyarrow", "dynesty", "pymbar")
QUICK_TESTS = (
    "tests/backends/test_stack.py",
    "tests/backends/test_mpi.py",
    "tests/fit/test_published.py",
    "tests/frontends/test_estimator.py",
    "tests/frontends/test_plots.py",
    "tests/io",
)


def lower_bounds() -> dict[str, str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (line for name in EXTRAS for line in project["optional-dependencies"][name])
    lines = [f"python{project['requires-python']}", *project["dependencies"], *extras]
    if unbounded := [line for line in lines if not re.fullmatch(r"[\w-]+>=[\d.]+", line)]:
        sys.exit(f"pyproject.toml gives no plain lower bound for {', '.join(unbounded)}")
    return dict(line.split(">=") for line in lines)


def build(prefix: Path, bounds: dict[str, str]) -> None:
    """Running it again changes only what differs."""
    python, petsc, petsc4py, mpi4py = map(bounds.pop, ("python", "petsc", "petsc4py", "mpi4py"))
    compiled = [f"python={python}", "pip", "mpich", f"petsc={petsc}=real*", f"mpi4py={mpi4py}"]
    action = "install" if (prefix / "conda-meta").is_dir() else "create"
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run(["micromamba", action, *options, "--prefix", prefix, *compiled], check=True)

    pip = [prefix / "bin/python", "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
    pins = [f"{name}=={version}" for name, version in bounds.items()]
    # An old petsc4py builds only with the tools of its day.
    subprocess.run([*pip, *pins, *TEST_TOOLS, "cython<3.1", "setuptools<72", "wheel"], check=True)
    # conda-forge's own build of it is for NumPy 1, so it is compiled here, as on a cluster.
    compiler = {"PETSC_DIR": str(prefix), "MPICH_CC": "cc", "CFLAGS": "-O0"}
    subprocess.run(
        [*pip, "--no-build-isolation", "--no-deps", "--no-cache-dir", f"petsc4py=={petsc4py}.*"],
        check=True,
        env=os.environ | compiler,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--prefix", type=Path, default=ROOT / "build/lowest")
    options, tests = parser.parse_known_args()
    if not shutil.which("micromamba"):
        sys.exit("micromamba is not on the PATH")
    prefix, bounds = options.prefix.resolve(), lower_bounds()
    print(*(f"{name} {version}" for name, version in bounds.items()), sep=", ", flush=True)
    os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
    build(prefix, bounds)
    # Two versions of numba would keep replacing each other's kernels beside the package.
    os.environ["NUMBA_CACHE_DIR"] = str(prefix / "kernels")
    command = [prefix / "bin/python", "-m", "pytest", *(tests or QUICK_TESTS)]
    return subprocess.run(command, cwd=ROOT, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
