"""The nodes and arguments of each launch file, shared by `ros2 launch` and `vv up`."""
