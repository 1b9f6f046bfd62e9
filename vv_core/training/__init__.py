"""The shared training loop, optimizer, sample storage and model export. Requires torch."""
