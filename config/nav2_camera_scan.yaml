# Makes the scan node's camera/scan a sensor of Nav2 Jazzy's costmaps and collision monitor.
# Merge these sections into your Nav2 parameter file. With a lidar, list both sources.
#
# With inf_is_valid, a free beam becomes a point at the scan's range_max. Keep obstacle_max_range
# below that, or free beams are marked as obstacles.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [camera_layer, inflation_layer]
      camera_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: camera
        camera:
          topic: /camera/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true
          # The scan is in the base frame, at or near the floor.
          min_obstacle_height: -0.5
          max_obstacle_height: 2.0
          obstacle_max_range: 2.5
          raytrace_max_range: 3.0
        min_obstacle_height: -0.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer

global_costmap:
  global_costmap:
    ros__parameters:
      plugins: [static_layer, camera_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
      camera_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: camera
        camera:
          topic: /camera/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true
          min_obstacle_height: -0.5
          max_obstacle_height: 2.0
          obstacle_max_range: 2.5
          raytrace_max_range: 3.0
        min_obstacle_height: -0.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer

collision_monitor:
  ros__parameters:
    source_timeout: 1.0  # The robot stops if no scan is this recent.
    polygons: [FootprintApproach]
    FootprintApproach:
      type: polygon
      action_type: approach
      footprint_topic: /local_costmap/published_footprint
      time_before_collision: 1.2
      min_points: 2  # A chair's leg covers few beams.
    observation_sources: [camera]
    camera:
      type: scan
      topic: /camera/scan
