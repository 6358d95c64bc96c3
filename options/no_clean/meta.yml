# Meta-trains what r2r.yml has pre-trained, on the same noisy images.
name: no_clean_meta
model_type: MetaReptileModel
manual_seed: 0

datasets:
  train:
    name: noisy
    type: NoisyImageDataset
    dataroot_lq: datasets/noisy
    gt_size: 128
    batch_size_per_gpu: 2
  val:
    name: noisy
    type: NoisyImageDataset
    dataroot_lq: datasets/noisy
    gt_size: 256
    limit: 8

network_g:
  type: MetaUNet

path:
  pretrain_network_g: experiments/no_clean_r2r/models/net_g_best.pth

adapt:
  steps: 20

train:
  total_iter: 200
  optim_g: {type: SGD, lr: 0.2}
  scheduler: {type: LinearDecay}

val:
  val_freq: 50

logger:
  print_freq: 10
  save_checkpoint_freq: 50
