"""The torch networks. Only training and the torch inference backend import them."""
