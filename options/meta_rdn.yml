# Meta-trains the shipped light RDN with Reptile on built-in samples: a minute or two on two cores.
# It shows the whole path at a small scale. options/div2k/ holds the schedules of the paper's scale.
name: meta_rdn
model_type: MetaReptileModel
num_gpu: auto
manual_seed: 0

datasets:
  train:
    name: samples
    type: NoisyImageDataset
    dataroot_gt: builtin:train  # or a folder, or an LMDB store
    generated_share: 0.3
    gt_size: 128
    batch_size_per_gpu: 2  # two tasks an outer step
    num_worker_per_gpu: 0
    noise: {sigma: [5, 50]}
  val:
    name: samples
    type: NoisyImageDataset
    dataroot_gt: builtin:val
    gt_size: 256
    noise: {sigma: 25}

network_g:
  type: RDN
  num_in_ch: 3
  num_feat: 32
  num_block: 10
  num_layer: 4
  num_grow_ch: 16

path:
  pretrain_network_g: builtin:rdn

# The inner loop, in validation and (with the changes under train.inner) in each task
adapt:
  steps: 20

train:
  total_iter: 30
  inner: {steps: 6}
  optim_g: {type: SGD, lr: 0.2}  # Reptile's epsilon
  scheduler: {type: LinearDecay}

val:
  val_freq: 10
  save_img: true

logger:
  print_freq: 2
  save_checkpoint_freq: 10
  use_tb_logger: true
