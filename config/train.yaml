# The recipe of the shipped large and small encoders: python -m memory_nav train
networks:
  fusion:
    channels: 6
    hidden: 24
plans: 800           # floor plans, with 64 rendered views each
teacher_plans: 140   # of those, the ones whose views get the large backbone's tokens
drop_plans: 150      # further plans, viewed from beside their drop-offs, for the small encoder
bare_plans: 60       # and empty, plain ones
hard_plans: 250      # further ones with drop-offs, only for the second round
batch: 16            # views per step
head_steps: 2000     # for the large encoder's head, in each round
encoder_steps: 5000  # for the small encoder
hard_steps: 3600     # and for its second round, with twice the batch and the views that it misread
drives: 24           # simulated recordings with the small encoder, for the fusion network
fusion_steps: 500
