# The paper's Algorithm 2 as it is written: five Adam steps on the whole resized image, in float32.
name: test_paper_recipe
model_type: TTAModel
manual_seed: 0

datasets:
  test:
    name: samples
    type: NoisyImageDataset
    dataroot_gt: builtin:val
    noise: {sigma: 25}

network_g:
  type: RDN

path:
  pretrain_network_g: builtin:rdn

adapt:
  steps: 5
  # For the paper's non-blind mode, remove sigma_range and set val.blind to false.
  objective: {type: Renoise, scale: 0.8, scale_spread: 0.1, sigma_range: [0, 50]}
  patch_size: ~
  patches: 1
  optimizer: adam
  # The paper prints epsilon = 1e-5 and no learning rate. It is read here as Adam's rate; step_size is epsilon itself.
  lr: 1e-5
  step_size: 1
  precision: float32
  guard: false

val:
  blind: true
  save_img: true
