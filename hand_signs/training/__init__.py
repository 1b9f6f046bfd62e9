"""Training and evaluation of the sign models. Inference never imports this package."""
