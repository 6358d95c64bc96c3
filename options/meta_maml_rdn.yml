# Meta-trains the shipped light RDN with Meta-SGD on built-in samples. With MetaMAMLModel, leave out rates_lr.
name: meta_maml_rdn
model_type: MetaSGDModel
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
  second_order: false
  rates_lr: 0.03
  optim_g: {type: Adam, lr: 1e-5}
  scheduler: {type: LinearDecay}

val:
  val_freq: 10
  save_img: true

logger:
  print_freq: 2
  save_checkpoint_freq: 10
  use_tb_logger: true
