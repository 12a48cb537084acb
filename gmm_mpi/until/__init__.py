"""`run --until`: a study that grows by itself, in rounds, until its errors are small enough."""
