"""What more data would do for an error, and what they would cost."""
