"""The split lattice: its geometry, halo exchange, and clusters that cross ranks."""
