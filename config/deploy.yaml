# An example: ros2 run rover_dqn deploy --ros-args --params-file config/deploy.yaml
/**:
  ros__parameters:
    max_linear_speed: 0.25
    max_angular_speed: 1.0
    enable_stamped_cmd_vel: true
    start_enabled: false
