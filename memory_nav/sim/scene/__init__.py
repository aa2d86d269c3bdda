"""Floor plans: procedural buildings, furniture and imported ROS maps."""
