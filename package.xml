<?xml version="1.0"?>
<package format="3">
  <name>rover_dqn</name>
  <version>0.10.0</version>
  <description>Train a camera rover with DQN in Gazebo in minutes, and drive it with the frozen policy.</description>
  <maintainer email="maintainers@rover-dqn.example">rover_dqn maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- ROS -->
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav2_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rmw_fastrtps_cpp</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>ros2run</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>
  <exec_depend>xacro</exec_depend>

  <!-- Gazebo -->
  <exec_depend>gz_common_vendor</exec_depend>
  <exec_depend>gz_math_vendor</exec_depend>
  <exec_depend>gz_msgs_vendor</exec_depend>
  <exec_depend>gz_sim_vendor</exec_depend>
  <exec_depend>gz_tools_vendor</exec_depend>
  <exec_depend>gz_transport_vendor</exec_depend>
  <exec_depend>sdformat_vendor</exec_depend>
  <exec_depend>xvfb</exec_depend>

  <!-- Deploying -->
  <exec_depend>python3-gymnasium-pip</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-onnxruntime-pip</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>
  <exec_depend>python3-rosbags-pip</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <!-- Training. rosdep has no key for fast-simplification, mapbox-earcut, mlagents-envs, onnx,
       ray or safetensors. -->
  <exec_depend>python3-collada</exec_depend>
  <exec_depend>python3-grpcio</exec_depend>
  <exec_depend>python3-jinja2</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-numba</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-protobuf</exec_depend>
  <exec_depend>python3-pytorch-pip</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tensorboard-pip</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-trimesh-pip</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
