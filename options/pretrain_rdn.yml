# Trains the shipped light RDN (builtin:rdn) on white Gaussian noise. dataroot_gt is as in pretrain_default.yml.
name: pretrain_rdn
model_type: DenoiseModel
manual_seed: 0

datasets:
  train:
    name: photos_and_generated
    type: NoisyImageDataset
    dataroot_gt: datasets/CBSD432
    generated_share: 0.15
    generated_count: 500
    gt_size: 48
    batch_size_per_gpu: 8
    num_worker_per_gpu: 0
    synthesise_on: device
    noise:
      - {weight: 3, sigma: [0, 55]}
      - {weight: 1, sigma: [0, 55], clip: true, bits: 8}
  val:
    name: samples
    type: NoisyImageDataset
    dataroot_gt: builtin:val
    noise: {sigma: 25}

network_g:
  type: RDN

train:
  total_iter: 3500
  warmup_iter: 50
  objective: {type: Supervised, distance: log_mse}
  optim_g: {type: Muon, lr: 0.01, weight_decay: 0.02, adam_lr: 1e-3}
  scheduler: {type: LinearDecay}

val:
  val_freq: 1000

logger:
  print_freq: 100
  save_checkpoint_freq: 500
