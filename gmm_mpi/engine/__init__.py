"""What the engines share: vectors in memory, the kinds of wells, and the state of a chain."""
