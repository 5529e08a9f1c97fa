format_version: 1
model: gcn
model_digest: null
params:
  embedding_dim: 256
  l2: 1.8885879569222587e-08
  dropout: 0.7637965119973475
  lr: 0.005895668955781607
  lr_halving: 0
  adam_beta1: 0.9
  averaging: false
  epochs: 300
  patience: 50
  layers: 5
  edge_dropout: 0.0
  self_loops: true
  backend: bag
  masking: 0.34466620161285966
  idf: true
  propagation: linear
  row_norm: true
  hop_decay: 0.7224482078188068
  norm_power: 0.960870855688449
  scale: 13.32502808328823
metric: auc
valid:
  auc: 0.986320492694119
  ap: 0.9874131121311298
  hits@20: 0.8945054945054945
  mrr: 0.7641642703240649
trial: 28
best_epoch: 234
best_step: 234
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
