from gmm_mpi.cli import main

main()
