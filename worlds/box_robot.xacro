<?xml version="1.0"?>
<!-- A box on two wheels, with a camera. The defaults are the robot of the world "barn": the size and
     the speed limits of a Clearpath Jackal. Positions are from the floor below the axle's center. -->
<robot name="box_robot" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:arg name="length" default="0.508"/>
  <xacro:arg name="width" default="0.43"/>
  <xacro:arg name="height" default="0.25"/>
  <xacro:arg name="body_x" default="0"/>
  <xacro:arg name="camera_x" default="0"/>
  <xacro:arg name="camera_height" default="0.4"/>
  <xacro:arg name="camera_pitch_degrees" default="15"/>
  <xacro:arg name="horizontal_fov_degrees" default="100"/>
  <xacro:arg name="max_linear_speed" default="2"/>
  <xacro:arg name="max_angular_speed" default="4"/>
  <xacro:property name="width" value="$(arg width)"/>
  <xacro:property name="height" value="$(arg height)"/>
  <xacro:property name="pitch" value="$(arg camera_pitch_degrees)"/>
  <xacro:property name="fov" value="$(arg horizontal_fov_degrees)"/>
  <xacro:property name="wheel_radius" value="0.04"/>

  <xacro:macro name="body_shape">
    <origin xyz="$(arg body_x) 0 ${(height + wheel_radius) / 2}"/>
    <geometry><box size="$(arg length) ${width} ${height - wheel_radius}"/></geometry>
  </xacro:macro>
  <link name="base_footprint">
    <visual>
      <xacro:body_shape/>
      <material name="yellow"><color rgba="0.8 0.65 0.1 1"/></material>
    </visual>
    <collision><xacro:body_shape/></collision>
  </link>

  <xacro:macro name="wheel" params="side sign">
    <link name="${side}_wheel">
      <collision><geometry><cylinder radius="${wheel_radius}" length="0.02"/></geometry></collision>
    </link>
    <joint name="${side}_axle" type="continuous">
      <parent link="base_footprint"/>
      <child link="${side}_wheel"/>
      <origin xyz="0 ${sign * (width / 2 - 0.02)} ${wheel_radius}" rpy="${-pi / 2} 0 0"/>
      <axis xyz="0 0 1"/>
    </joint>
  </xacro:macro>
  <xacro:wheel side="left" sign="1"/>
  <xacro:wheel side="right" sign="-1"/>

  <link name="camera_link"/>
  <joint name="camera_joint" type="fixed">
    <parent link="base_footprint"/>
    <child link="camera_link"/>
    <origin xyz="$(arg camera_x) 0 $(arg camera_height)" rpy="0 ${radians(pitch)} 0"/>
  </joint>
  <gazebo reference="camera_link">
    <sensor name="camera" type="camera">
      <camera>
        <horizontal_fov>${radians(fov)}</horizontal_fov>
        <image><width>640</width><height>480</height></image>
        <clip><near>0.03</near><far>9</far></clip>
      </camera>
    </sensor>
  </gazebo>

  <gazebo>
    <plugin filename="gz-sim-diff-drive-system" name="gz::sim::systems::DiffDrive">
      <left_joint>left_axle</left_joint>
      <right_joint>right_axle</right_joint>
      <max_linear_velocity>$(arg max_linear_speed)</max_linear_velocity>
      <max_angular_velocity>$(arg max_angular_speed)</max_angular_velocity>
      <max_linear_acceleration>2</max_linear_acceleration>
      <max_angular_acceleration>8</max_angular_acceleration>
    </plugin>
  </gazebo>
</robot>
