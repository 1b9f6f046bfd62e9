"""The torch networks. Only training and CUDA inference import them."""
