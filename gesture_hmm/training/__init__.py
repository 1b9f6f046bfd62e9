"""Training and evaluation of the gesture models. Inference never imports this package."""
