# An external environment. It needs: pip install minigrid
task:
  name: minigrid:MiniGrid-MemoryS13-v0
  steps: 40
  wrappers: [minigrid.wrappers:OneHotPartialObsWrapper, minigrid.wrappers:ImgObsWrapper]
  teacher: memory_nav.sim.tasks.minigrid_teacher:MemoryTeacher
network: {kind: frmqn, window: 24}
rules:
  - {name: dqn, rounds: 300, episodes: 16, updates: 4, kept: 512}
  - {name: dagger, rounds: 150, episodes: 16, updates: 8, kept: 1024, learning_rate: 0.004, fade: 1}
trials:
  - {title: S13, episodes: 500, steps: 845}
  - {title: wiped, episodes: 200, wiped: true}
