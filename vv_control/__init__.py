"""Consumers of perception results: the command map, teleoperation and the AR character."""
