# MPICH and parallel HDF5. run/with-env builds this, h5py against it, and the rest from pyproject.toml.
name: gmm_mpi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - mpich>=5
  - mpi4py>=4.1
  - hdf5=*=mpi_mpich*
  - pip
