task: {name: GoalSearch, steps: 100, sizes: [5, 7, 9, 11, 13, 15]}
network: {kind: neural_map_gru, window: 32, rows: 16, map_side: 8, map_cell: 2}
rules:
  - {name: actor_critic, rounds: 400, learning_rate: 0.01, discount: 0.99, trace: 0.9}
  - {name: dagger, rounds: 140, episodes: 64, updates: 3, learning_rate: 0.01, kept: 256}
trials:
  - {title: held-out mazes, steps: 500}
  - {title: wiped, episodes: 200, wiped: true, steps: 500}
