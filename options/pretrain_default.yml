# Trains the shipped default network. dataroot_gt is a folder of clean photographs: the weights that ship
# used the 432 BSDS500 images that are not in CBSD68. docs/model-card.md has the schedule that they ran.
name: pretrain_default
model_type: DenoiseModel
manual_seed: 0

datasets:
  train:
    name: photos_and_generated
    type: NoisyImageDataset
    dataroot_gt: datasets/CBSD432
    generated_share: 0.25
    generated_count: 4000
    grey_share: 0.3
    cache_mb: 1024
    gt_size: 64
    batch_size_per_gpu: 32
    num_worker_per_gpu: 0
    synthesise_on: device
    noise:
      # White Gaussian: as in the literature, as saved in a file, very strong, and next to none
      - {weight: 42, sigma: [5, 56]}
      - {weight: 11, sigma: [3, 60], clip: true, bits: 8}
      - {weight: 2, sigma: [56, 85]}
      - {weight: 5, sigma: {log: [0.1, 6]}}
      # Photon counting
      - {weight: 6, photons: {log: [8, 300]}}
      - {weight: 6, photons: {log: [5, 1000]}, sigma: [0, 6], blur: [0, 0.5], clip: true, bits: 8}
      # A colour camera, developed from raw
      - &camera
        weight: 9
        photons: {log: [40, 8000]}
        sigma: {log: [0.1, 4]}
        gamma: [1.4, 2.4]
        red_gain: [1, 1.7]
        blue_gain: [1, 1.7]
        demosaic: true
        blur: [0, 0.55]
        chroma: [0.7, 1.7]
        clip: true
        bits: 8
      # The camera's own smoothed JPEG
      - <<: *camera
        weight: 7
        photons: {log: [150, 8000]}
        sigma: {log: [0.1, 2]}
        blur: [0, 0.9]
        chroma_blur: [0, 3]
        chroma: [0.4, 1.5]
        jpeg: [75, 99]
      # Resized or compressed afterwards
      - {weight: 6, sigma: {log: [2, 30]}, zoom: [1, 1.8], blur: [0, 0.7], chroma_blur: [0, 1.5], chroma: [0.3, 1.4], clip: true, bits: 8}
      - {weight: 3, sigma: {log: [3, 35]}, clip: true, jpeg: [60, 98]}
      # Sensor defects
      - weight: 3
        sigma: [3, 25]
        photons: {log: [50, 2000]}
        banding: [0, 5]
        fixed_pattern: [0, 5]
        pattern_seed: [0, 1000000]
        hot_pixels: {log: [5e-5, 3e-3]}
        clip: true
        bits: 8
  val:
    name: samples
    type: NoisyImageDataset
    dataroot_gt: builtin:val
    noise: {sigma: 25}

network_g:
  type: MetaUNet
  widths: [64, 96, 160]
  blocks: [2, 2, 2]

path:
  pretrain_network_g: ~

train:
  total_iter: 9000
  warmup_iter: 100
  objective: {type: Supervised, distance: log_mse}
  optim_g: {type: Muon, lr: 0.01, weight_decay: 0.02, adam_lr: 1e-3}
  scheduler: {type: LinearDecay, hold: 0.3}

val:
  val_freq: 1000

logger:
  print_freq: 100
  save_checkpoint_freq: 500
