# TurtleBot3 Waffle Pi. Metres, seconds and radians; x is forward and y is left of the axle's centre.
footprint: [[0.084, 0.133], [0.033, 0.153], [-0.033, 0.153], [-0.197, 0.133],
            [-0.197, -0.133], [-0.033, -0.153], [0.033, -0.153], [0.084, -0.133]]
height: 0.141
wheel_separation: 0.287
wheel_radius: 0.033
limits:
  speed: 0.26
  turn_rate: 1.82
  acceleration: 1.0
  turn_acceleration: 3.2
camera:
  forward: 0.076
  height: 0.103
  fov_degrees: 62.2   # horizontal; used when CameraInfo holds no calibration
  pitch_degrees: 0.0  # positive looks down
  image_size: [320, 240]  # what the simulators render; a real camera's may differ
lidar:                # only for the last check before a collision; leave it out if there is none
  forward: -0.064
  yaw_degrees: 0.0
topics:               # what robot.launch.py connects to, within its namespace
  image: camera/image_raw
  camera_info: camera/camera_info
  odom: odom
  scan: scan
  cmd_vel: cmd_vel
  tf: /tf
