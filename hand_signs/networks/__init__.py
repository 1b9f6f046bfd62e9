"""Torch networks. They are imported only for training and for CUDA inference."""
