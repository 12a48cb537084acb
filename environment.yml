# MPICH with parallel HDF5, and the tools that the tests and .ci/run need.
name: gmm_mpi
channels:
  - conda-forge
dependencies:
  - python=3.12
  - mpich>=5
  - mpi4py>=4
  - h5py=*=mpi_mpich*
  - numpy>=2
  - numba>=0.61
  - scipy
  - matplotlib-base
  - pip
