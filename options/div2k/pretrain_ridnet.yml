# Supervised pre-training of the RIDNet on DIV2K, with BasicSR's own model. docs/training.md prepares the data.
name: div2k_pretrain_ridnet
model_type: SRModel
scale: 1
manual_seed: 0

datasets:
  train:
    name: DIV2K
    type: NoisyImageDataset
    dataroot_gt: datasets/DIV2K_train.lmdb
    noise: {sigma: [0, 50]}
    gt_size: 64
    batch_size_per_gpu: 16
    num_worker_per_gpu: 4
  val:
    name: DIV2K_valid
    type: NoisyImageDataset
    dataroot_gt: datasets/DIV2K_valid_HR
    noise: {sigma: 20}
    gt_size: 512
    limit: 10

network_g:
  type: MetaRIDNet
  num_in_ch: 3

train:
  total_iter: 600000
  pixel_opt: {type: MSELoss}
  optim_g: {type: Adam, lr: 1e-4}
  scheduler: {type: MultiStepLR, milestones: [200000, 400000, 500000], gamma: 0.5}

val:
  val_freq: 5000
  metrics:
    psnr: {type: calculate_psnr, crop_border: 0}

logger:
  print_freq: 200
  save_checkpoint_freq: 5000
