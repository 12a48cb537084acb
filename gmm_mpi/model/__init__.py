"""What is simulated, and what is known of it."""
