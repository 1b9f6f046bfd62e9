"""The hand networks in torch, for training and for CUDA."""
