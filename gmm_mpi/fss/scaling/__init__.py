"""From the averages of several sizes to v_c and the exponents."""
