# DARQN on the I-Maze. At the lower learning rate of i_maze.yaml, hard attention often converges beside the cue.
task: {name: IMaze, steps: 50, sizes: [5, 7, 9]}
network: {kind: darqn_hard}
rules:
  - {name: dagger, rounds: 150, updates: 3, kept: 256, learning_rate: 0.01}
trials:
  - {title: lengths 5 to 9}
  - {title: length 40, sizes: [40], steps: 100}
  - {title: wiped, episodes: 200, wiped: true}
