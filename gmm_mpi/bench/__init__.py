"""Speed on one core, and scaling over ranks, on the machine at hand."""
