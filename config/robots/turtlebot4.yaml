# TurtleBot4. The keys are explained in waffle_pi.yaml.
footprint: [[0.171, 0.034], [0.145, 0.097], [0.097, 0.145], [0.034, 0.171],
            [-0.034, 0.171], [-0.097, 0.145], [-0.145, 0.097], [-0.171, 0.034],
            [-0.171, -0.034], [-0.145, -0.097], [-0.097, -0.145], [-0.034, -0.171],
            [0.034, -0.171], [0.097, -0.145], [0.145, -0.097], [0.171, -0.034]]
height: 0.351
wheel_separation: 0.233
wheel_radius: 0.036
limits:
  speed: 0.306
  turn_rate: 1.9
  acceleration: 0.9
  turn_acceleration: 3.2
camera:
  forward: -0.06
  height: 0.244
  fov_degrees: 39.3
  image_size: [250, 250]
  # The preview is a centre crop of a 16:9 image. The stock driver's CameraInfo ignores the crop, and is corrected.
  sensor_aspect_ratio: 1.7778
lidar:
  forward: -0.04
  yaw_degrees: 90.0
topics:
  image: oakd/rgb/preview/image_raw
  camera_info: oakd/rgb/preview/camera_info
  tf: tf
