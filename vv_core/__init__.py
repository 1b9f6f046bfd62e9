"""Camera model, recordings, filters, inference and training shared by all nodes. No ROS imports."""
