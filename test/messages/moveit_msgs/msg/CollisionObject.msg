std_msgs/Header header
geometry_msgs/Pose pose
string id
shape_msgs/Mesh[] meshes
geometry_msgs/Pose[] mesh_poses
byte ADD=0
byte REMOVE=1
byte operation
