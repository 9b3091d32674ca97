"""The solver in w, for the linear kernel. docs/linear.md describes it; driver.py is the way in."""
