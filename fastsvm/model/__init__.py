"""The trained model: its predictions, its explanation and its files."""
