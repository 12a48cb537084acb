"""Functions of a thread's number. Threads share nothing but atomics, so any order is valid."""
