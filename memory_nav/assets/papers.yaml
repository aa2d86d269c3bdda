# What `compare` prints beside the runs of each shipped study. `figures` is keyed by the Network column.
# This text appears beside any user's runs, so it describes only the papers.
i_maze:
  title: I-Maze
  reference: "Paper: Oh et al. 2016, in Minecraft, with six actions and 15 million training steps."
  figures: {frmqn: "89% at 40"}
attention:
  title: DARQN's attention
  reference: "Paper: Sorokin et al. 2015, on Atari."
pattern_matching:
  title: Pattern matching
  reference: "Paper: Oh et al. 2016, in Minecraft."
goal_search:
  title: Goal-Search
  reference: "Paper: Parisotto and Salakhutdinov 2017, trained by actor-critic. Its agents also have to learn to search."
  figures: {lstm: 91.4%, mqn: 87.4%, neural_map_plain: 91.7%, neural_map_gru: 97.3%}
copy:
  title: Copy
  reference: "Papers: Graves et al. 2014 and 2016. Success is the fraction of bits that are correct."
questions:
  title: Questions on a log
  reference: "Paper: Weston et al. 2015, on the bAbI tasks."
minigrid_memory:
  title: MiniGrid Memory S13
