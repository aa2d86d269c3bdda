# TurtleBot3 Burger. The keys are explained in waffle_pi.yaml.
footprint: [[0.038, 0.089], [-0.033, 0.089], [-0.102, 0.07], [-0.102, -0.07], [-0.033, -0.089], [0.038, -0.089]]
height: 0.192
wheel_separation: 0.16
wheel_radius: 0.033
limits:
  speed: 0.22
  turn_rate: 2.84
  acceleration: 1.0
  turn_acceleration: 3.2
# A Burger has no camera of its own. This is a Pi camera on the front of the third plate: measure yours.
camera:
  forward: 0.035
  height: 0.13
  fov_degrees: 62.2
lidar:
  forward: -0.032
