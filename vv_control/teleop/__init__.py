"""Robot teleoperation by gesture commands, hand signs or the palm position."""
