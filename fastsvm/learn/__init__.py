"""From examples to a model: formulations, class pairs, calibration, cross-validation and search."""
