# A start for robot.launch.py's params_file, at the defaults. docs/node.md lists every parameter.
memory_nav:
  ros__parameters:
    cmd_vel_type: auto
    image_transport: auto
    goal_tolerance: 0.06
    stale_after: 0.35
