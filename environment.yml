# The compiled stack, from conda-forge. `make env` then lets pip add the rest of pyproject.toml.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - mpich
  - mpi4py
  - petsc=*=real*
  - petsc4py
  # Without this pin the solver may pick a BLAS on which Cholesky is slow.
  - libblas=*=*openblas
  - h5py
  - matplotlib-base
  - numba
  - numpy
  - scikit-learn
  - scipy
  - threadpoolctl
