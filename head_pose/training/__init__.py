"""Training and evaluation of the head models. The nodes never import this package."""
