"""Training and evaluation of the hand models. Inference does not import this package."""
