format_version: 1
model: blend
model_digest: null
params:
  members:
  - model: lightgcn
    weight: 0.661
    epochs: 414.0
    params:
      embedding_dim: 128
      l2: 0.001
      dropout: 0.2
      lr: 0.035
      lr_halving: 0
      adam_beta1: 0.9
      averaging: true
      epochs: 1000
      patience: 100
      layers: 2
      edge_dropout: 0.0
      self_loops: false
      backend: bag
      batch_size: 16384
      sampling: users
      loss: bpr
      negatives: 512
      negative_groups: 1
      temperature: 0.1
      norm_power: 0.4
      precision: float32
      receiver_power: 0.5
      sender_power: 0.5
      own_weight: 1.0
  - model: ease
    weight: 0.339
    epochs: 1.0
    params:
      l2: 171.58169312329971
metric: recall@20
valid:
  recall@20: 0.28116634249674616
  ndcg@20: 0.2062942190785752
  precision@20: 0.08155515370705244
  hit@20: 0.7251356238698011
  map@20: 0.10572098609349032
  mrr@20: 0.3188353371923569
  coverage@20: 0.11284953395472704
trial: null
best_epoch: 1
best_step: 1242
validate_every: 1
refit: false
seed: 0
threads: 1
device: cpu
precision: float32
data:
  location: data/movielens-small-split
  k_core: 0
  split: random
  ratios:
  - 0.8
  - 0.1
  - 0.1
  split_seed: 0
synthetic: false
fingerprint: b42bfdde954ad7b6
versions:
  graphtune: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  pandas: 3.1.2
  ray: 2.61.0
  optuna: 5.1.0
