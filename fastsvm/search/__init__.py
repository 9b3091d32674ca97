"""Folds, cross-validation and tuning."""
