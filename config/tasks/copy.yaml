task: {name: Copy, steps: 21, sizes: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
network: {kind: dnc, width: 32, rows: 24, linear_embedding: true}
rules:
  - {name: supervised, rounds: 1000, learning_rate: 0.01}
trials:
  - {title: length 10, sizes: [10]}
  - {title: "length 20, with 64 rows", sizes: [20], steps: 41, rows: 64}
  - {title: wiped, episodes: 200, wiped: true, sizes: [10]}
