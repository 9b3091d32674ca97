"""From rows and settings to a model: formulations, class pairs, calibration and checkpoints."""
