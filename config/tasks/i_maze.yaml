# python -m memory_nav learn i_maze [--network KIND] [--rule NAME] [--seed K]
task: {name: IMaze, steps: 50, sizes: [5, 7, 9]}
network: {kind: frmqn, window: 12, ages: 12, rows: 16, map_side: 12, map_cell: 4}
rules:
  - {name: dqn, rounds: 400, episodes: 64, updates: 2, kept: 1024}
  - {name: actor_critic, rounds: 400, episodes: 64, batch: 64, kept: 64, learning_rate: 0.01}
  - {name: dagger, rounds: 150, updates: 3, kept: 256, learning_rate: 0.004}
trials:
  - {title: lengths 5 to 9}
  - {title: length 40, sizes: [40], steps: 100, window: 50, rows: 64}
  - {title: wiped, episodes: 200, wiped: true}
