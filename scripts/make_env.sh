#!/bin/sh
# Build .venv/, or update it in place. An existing one keeps its kind, conda or plain.
set -euf
cd "$(dirname "$0")/.."

conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# The three tools read environment files with different commands, but agree on a list of packages.
from_conda_forge() {
    echo "Installing MPICH, PETSc and Python in .venv from conda-forge, with $conda."
    "$conda" "$1" --yes --quiet --prefix "$PWD/.venv" --override-channels --channel conda-forge \
        $(sed -n '/^dependencies:/,$s/^  - //p' environment.yml)
}

install_mpimap() {
    echo "Installing mpimap and its test tools with pip."
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[mpi,test]" "$@"
}

if [ -d .venv/conda-meta ]; then
    if [ -n "$conda" ]; then
        from_conda_forge install
    else
        echo "No micromamba, mamba or conda on the PATH: the conda packages stay as they are."
    fi
    install_mpimap
elif [ -n "$conda" ] && [ ! -f .venv/pyvenv.cfg ]; then
    from_conda_forge create
    install_mpimap
else
    echo ".venv is a plain venv, with the mpich wheel and the SciPy solver."
    echo "For PETSc, put micromamba, mamba or conda on the PATH, remove .venv and run 'make env'."
    [ -x .venv/bin/pip ] || python3 -m venv .venv
    install_mpimap mpich
fi
