task: {name: PatternMatching, steps: 30, sizes: [3]}
network: {kind: frmqn, window: 12}
rules:
  - {name: dqn, rounds: 400, episodes: 64, updates: 2, kept: 1024}
  - {name: dagger, rounds: 550, episodes: 128, updates: 4, batch: 64, kept: 256, fade: 1, learning_rate: 0.01}
trials:
  - {title: unseen patterns}
  - {title: wiped, episodes: 200, wiped: true}
