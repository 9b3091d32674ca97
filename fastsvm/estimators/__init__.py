"""The scikit-learn face. No other part of the package imports scikit-learn."""
