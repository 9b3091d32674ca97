"""What a column's cells mean: numbers, categories, labels, and matching them to a model's columns."""
