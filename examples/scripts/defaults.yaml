epochs: 48
model:
  hidden: [64]
optim:
  name: adam
  lr: 0.001
  momentum: 0.9
