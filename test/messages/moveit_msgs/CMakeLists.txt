cmake_minimum_required(VERSION 3.20)
project(moveit_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(shape_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB message_files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${message_files} DEPENDENCIES geometry_msgs shape_msgs std_msgs)
ament_package()
