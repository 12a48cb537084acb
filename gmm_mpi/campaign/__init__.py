"""Who runs which chain, when to commit, and when to stop."""
