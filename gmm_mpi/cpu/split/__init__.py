"""What crosses ranks within a step: the halo exchange, and clusters that touch a face."""
