"""Synthetic people, objects and depth sensors."""
