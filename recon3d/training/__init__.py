"""Training and evaluation of the shape models. Inference never imports this package."""
