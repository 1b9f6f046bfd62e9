"""Code shared by the ROS nodes: message conversion, base nodes and the player."""
