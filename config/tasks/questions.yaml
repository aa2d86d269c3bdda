task: {name: Questions, steps: 24, sizes: [24]}
network: {kind: memn2n, window: 23, ages: 23, hops: 3, linear_embedding: true}
rules:
  - {name: supervised, rounds: 1300, episodes: 96, updates: 3, batch: 64, kept: 1024, learning_rate: 0.005}
  - {name: retrieval, rounds: 1300, episodes: 96, updates: 3, batch: 64, kept: 1024, learning_rate: 0.005}
trials:
  - {title: two facts}
  - {title: one fact, name: OneFactQuestions}
  - {title: wiped, episodes: 200, wiped: true}
