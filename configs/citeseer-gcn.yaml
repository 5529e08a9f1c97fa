format_version: 1
model: gcn
model_digest: null
params:
  embedding_dim: 512
  l2: 1.0e-08
  dropout: 0.75
  lr: 0.02
  lr_halving: 0
  averaging: false
  epochs: 300
  patience: 50
  layers: 3
  edge_dropout: 0.0
  self_loops: true
  backend: bag
  masking: 0.5
  idf: true
  propagation: linear
  row_norm: true
  hop_decay: 0.7
  norm_power: 0.7
  scale: 10.0
metric: auc
valid:
  auc: 0.9866489554401644
  ap: 0.9874002696266766
  hits@20: 0.9164835164835164
  mrr: 0.7359369974091285
trial: 2
best_epoch: 70
best_step: 70
validate_every: 1
refit: false
seed: 0
threads: 1
device: cpu
precision: float32
data:
  location: citeseer
  k_core: 0
  split: random
  ratios:
  - 0.8
  - 0.1
  - 0.1
  split_seed: 0
synthetic: false
fingerprint: 78a597d2df467235
versions:
  graphtune: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  pandas: 3.1.2
  ray: 2.61.0
  optuna: 5.1.0
