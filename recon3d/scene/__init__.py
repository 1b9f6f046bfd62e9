"""Detection of the objects on a supporting surface, and completion of their shapes."""
