format_version: 1
model: blend
model_digest: null
params:
  members:
  - model: mf
    weight: 0.439
    epochs: 198.0
    params:
      embedding_dim: 256
      l2: 0.001246976294226938
      dropout: 0.45446868919687566
      lr: 0.005288307995343588
      lr_halving: 400
      averaging: true
      epochs: 1000
      patience: 30
      batch_size: 4096
      sampling: pairs
      loss: softmax
      negatives: 2048
      temperature: 0.08442845137234557
      norm_power: 0.9191176665082922
  - model: lightgcn
    weight: 0.314
    epochs: 414.0
    params:
      embedding_dim: 128
      l2: 0.001
      dropout: 0.2
      lr: 0.035
      lr_halving: 0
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
      temperature: 0.1
      norm_power: 0.4
      receiver_power: 0.5
      sender_power: 0.5
      own_weight: 1.0
  - model: ease
    weight: 0.175
    epochs: 1.0
    params:
      l2: 273.17974197700454
  - model: filter
    weight: 0.0713
    epochs: 1.0
    params:
      order: 5
      flatness: 7.459658155432256
      power: 0.17736842625892257
      rank: 215
      low_weight: 0.1757314304539883
      low_power: 0.25860174373502154
metric: recall@20
valid:
  recall@20: 0.2819705381831476
  ndcg@20: 0.20556347717979612
  precision@20: 0.08318264014466546
  hit@20: 0.7305605786618445
  map@20: 0.10435723081845975
  mrr@20: 0.310060403459412
  coverage@20: 0.10785619174434088
trial: null
best_epoch: 1
best_step: 3222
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
