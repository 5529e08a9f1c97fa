format_version: 1
model: blend
model_digest: null
params:
  members:
  - model: filter
    weight: 0.144
    epochs: 1.0
    params:
      order: 3
      flatness: 3.9738781869136197
      power: 0.19731199764021867
      rank: 632
      low_weight: 0.4188092388601438
      low_power: 0.5814284484503939
  - model: lightgcn
    weight: 0.831
    epochs: 12.0
    params:
      embedding_dim: 256
      l2: 1.0e-05
      dropout: 0.0
      lr: 0.05
      lr_halving: 400
      adam_beta1: 0.9
      averaging: true
      epochs: 1000
      patience: 100
      layers: 3
      edge_dropout: 0.0
      self_loops: false
      backend: bag
      batch_size: 32768
      sampling: pairs
      loss: softmax
      negatives: 2048
      negative_groups: 1
      temperature: 0.1
      norm_power: 0.4
      precision: float32
      receiver_power: 0.6
      sender_power: 0.3
      own_weight: 0.2
  - model: itemknn
    weight: 0.0252
    epochs: 1.0
    params:
      neighbours: 16
      asymmetry: 0.14408404746883818
metric: recall@20
valid:
  recall@20: 0.22355554262438138
  ndcg@20: 0.134014505241212
  precision@20: 0.03201907322606394
  hit@20: 0.44221316640759567
  map@20: 0.07630102592033217
  mrr@20: 0.15831262731185686
  coverage@20: 0.5484248798223567
trial: null
best_epoch: 1
best_step: 276
validate_every: 1
refit: true
seed: 0
threads: 1
device: cpu
precision: float32
data:
  location: data/gowalla
  k_core: 0
  split: random
  ratios:
  - 0.8
  - 0.1
  - 0.1
  split_seed: 0
synthetic: false
fingerprint: f4e8c89b8f6d0617
versions:
  graphtune: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  pandas: 3.1.2
  ray: 2.61.0
  optuna: 5.1.0
