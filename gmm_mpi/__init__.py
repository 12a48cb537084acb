"""Lattice Monte Carlo for a scalar field whose potential is a mixture of two Gaussians."""
