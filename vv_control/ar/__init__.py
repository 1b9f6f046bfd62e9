"""An animated augmented reality (AR) character that executes commands."""
