"""A model's multipliers and margins, and a second check of its KKT conditions."""
