# MPICH with parallel HDF5. run/with-env builds this, then adds the rest from pyproject.toml.
name: gmm_mpi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - mpich>=5
  - mpi4py>=4
  - h5py=*=mpi_mpich*
  - numpy>=2
  - numba>=0.62
  - scipy
  - matplotlib-base
  - pip
