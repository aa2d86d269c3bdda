# The recipe of the shipped place recognition weights: python -m memory_nav train recogniser
network:
  width: 24
  layers: 2
plans: 1200          # floor plans, with 192 rendered thumbnails each
plans_a_step: 2      # floor plans per batch; each gives two views of 64 locations
steps: 3000
tours: 300           # sequences of 104 thumbnails, for the memory controller
controller_steps: 400
