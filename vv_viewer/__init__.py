"""The browser viewer, for machines without rviz2."""
