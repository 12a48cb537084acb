"""One Markov chain, on whichever engine."""
