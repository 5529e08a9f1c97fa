format_version: 1
model: blend
model_digest: null
params:
  members:
  - model: lightgcn
    weight: 0.163
    epochs: 80.0
    params:
      embedding_dim: 8
      l2: 0.001
      dropout: 0.0
      lr: 0.05
      lr_halving: 400
      averaging: true
      epochs: 96
      patience: 100
      layers: 3
      edge_dropout: 0.0
      self_loops: false
      backend: bag
      batch_size: 32768
      sampling: pairs
      loss: softmax
      negatives: 2048
      temperature: 0.1
      norm_power: 0.4
      receiver_power: 0.6
      sender_power: 0.3
      own_weight: 0.2
  - model: ngcf
    weight: 0.293
    epochs: 96.0
    params:
      embedding_dim: 8
      l2: 0.001
      dropout: 0.2
      lr: 0.01
      lr_halving: 400
      averaging: true
      epochs: 96
      patience: 30
      layers: 1
      edge_dropout: 0.0
      self_loops: false
      backend: bag
      batch_size: 8192
      sampling: pairs
      loss: softmax
      negatives: 512
      temperature: 0.08
      norm_power: 0.4
  - model: itemknn
    weight: 0.0559
    epochs: 1.0
    params:
      neighbours: 100
      asymmetry: 0.3
  - model: filter
    weight: 0.488
    epochs: 1.0
    params:
      order: 8
      flatness: 2.4
      power: 0.3
      rank: 512
      low_weight: 0.3
      low_power: 0.4
metric: recall@20
valid:
  recall@20: 0.5695402298850575
  ndcg@20: 0.2901479266975464
  precision@20: 0.05775862068965516
  hit@20: 0.7758620689655172
  map@20: 0.16548030406156009
  mrr@20: 0.2653491215230566
  coverage@20: 0.6507936507936508
trial: null
best_epoch: 1
best_step: 176
validate_every: 1
refit: false
seed: 0
threads: 1
device: cpu
precision: float32
data:
  location: /tmp/format-1/ratings.csv
  features: null
  columns: null
  header: null
  layout: null
  separator: null
  encoding: null
  sheet: null
  date_order: null
  min_rating: 4.0
  k_core: 0
  split: random
  ratios:
  - 0.8
  - 0.1
  - 0.1
  split_seed: 1
synthetic: false
fingerprint: 981abb8de34ae43e
versions:
  graphtune: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  pandas: 3.1.2
  ray: 2.61.0
  optuna: 5.1.0
