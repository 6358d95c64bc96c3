# The paper's Algorithm 1 for the DnCNN: 2000 outer steps of K = 256 Adam steps, each on a fresh batch.
name: div2k_meta_dncnn
model_type: MetaReptileModel
manual_seed: 0

datasets:
  train:
    name: DIV2K
    type: NoisyImageDataset
    dataroot_gt: datasets/DIV2K_train.lmdb
    noise: {sigma: [0, 50]}
    gt_size: 64
    batch_size_per_gpu: 4096  # one task: 256 steps of 16 patches
    num_worker_per_gpu: 4
  val:
    name: DIV2K_valid
    type: NoisyImageDataset
    dataroot_gt: datasets/DIV2K_valid_HR
    noise: {sigma: 20}
    gt_size: 512
    limit: 10

network_g:
  type: DnCNN
  num_in_ch: 3
  batch_norm: true

path:
  pretrain_network_g: experiments/div2k_pretrain_dncnn/models/net_g_latest.pth

# Validation is the paper's blind Algorithm 2.
adapt:
  steps: 5
  objective: {type: Renoise, scale: 0.8, scale_spread: 0.1, sigma_range: [0, 50]}
  patch_size: ~
  patches: 1
  optimizer: adam
  lr: 1e-5
  guard: false

train:
  total_iter: 2000
  images_per_task: 4096
  inner:
    steps: 256
    patches: 16
    objective: {type: Renoise, scale: 1, sigma_range: [0, 50]}
  optim_g: {type: SGD, lr: 0.1}  # epsilon; the paper's 1e-5 is read as Adam's rate

val:
  val_freq: 100

logger:
  print_freq: 10
  save_checkpoint_freq: 100
