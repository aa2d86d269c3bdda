# The recipe of the shipped learned controller. Pass its policy.safetensors as the checkpoint, and evaluate it with eval.
task: {name: RobotWithMap, steps: 200}   # a step is a frame
network: {kind: lstm, width: 128, map_cell: 1}
rules:
  - {name: dagger, rounds: 40, episodes: 5, updates: 30, batch: 16, kept: 200, weight_decay: 0.1, fade: 0.4}
