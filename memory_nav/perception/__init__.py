"""From images and odometry to a validated floor boundary."""
