# The network gets only the frame's features, odometry and the goal, so its own state is its only memory.
task: {name: RobotWithoutMap, steps: 200}   # a step is three frames
network: {kind: lstm, width: 64, window: 64, ages: 64, rows: 32, map_side: 16, map_cell: 1}
rules:
  - {name: dagger, rounds: 80, episodes: 8, updates: 10, batch: 24, kept: 640, learning_rate: 0.01, weight_decay: 0.1, fade: 0.6}
