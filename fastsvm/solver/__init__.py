"""One solver for the quadratic programme that every formulation reduces to."""
