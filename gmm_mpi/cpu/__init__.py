"""The engine for processors: a rank's block of the lattice, and the compiled steps on it."""
