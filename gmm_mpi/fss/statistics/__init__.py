"""From a point's series to its averages, with errors and a verdict."""
