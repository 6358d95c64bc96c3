# Trains the shipped default network. dataroot_gt is a folder of clean photographs: the weights that ship
# used the 432 BSDS500 images that are not in CBSD68. docs/model-card.md has their schedule.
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
    grey_share: 0.38
    cache_mb: 1024
    gt_size: 96
    batch_size_per_gpu: 14
    num_worker_per_gpu: 0
    synthesise_on: device
    noise:
      # White Gaussian: as in the literature, as saved in a file, very strong, weak, and none
      - {weight: 44, sigma: {log: [10, 58]}}
      - {weight: 11, sigma: [3, 56], image_scale: [0.5, 0.95]}
      - {weight: 9, sigma: [3, 60], clip: true, bits: 8}
      - {weight: 2, sigma: [56, 85]}
      - {weight: 4, sigma: {log: [0.5, 10]}}
      - {weight: 3, sigma: 0}
      - {weight: 1.5, sigma: {log: [4, 50]}, chroma: [0.1, 1]}
      # Photon counting
      - {weight: 9, photons: {log: [10, 150]}}
      - {weight: 3, photons: {log: [1, 15]}, image_scale: [1, 4]}
      # A microscope
      - {weight: 7, photons: {log: [8, 1000]}, sigma: [0, 6], blur: [0, 0.8], mottle: [0, 0.15], clip: true, bits: 8, image_scale: [1.3, 4]}
      # One with a colour sensor
      - {weight: 8, photons: {log: [8, 500]}, sigma: [0, 8], demosaic: true, blur: [0, 0.55], mottle: [0, 0.4], clip: true, bits: 8, image_scale: [1.8, 5]}
      # A colour camera, developed from raw
      - &camera
        weight: 8
        image_scale: [1.1, 3]
        photons: {log: [20, 8000]}
        sigma: {log: [0.1, 8]}
        gamma: [1.4, 2.4]
        red_gain: [1, 1.7]
        blue_gain: [1, 1.7]
        demosaic: true
        blur: [0, 0.5]
        chroma: [0.7, 1.8]
        clip: true
        bits: 8
      # A phone at night
      - <<: *camera
        weight: 7
        skewed: true
        image_scale: [1.5, 5]
        photons: {log: [6, 300]}
        sigma: {log: [1, 14]}
        blur: [0, 0.3]
        chroma: [0.6, 1.4]
      # The camera's own smoothed JPEG
      - &jpeg
        <<: *camera
        weight: 6
        image_scale: [1.6, 4.5]
        photons: {log: [300, 6000]}
        sigma: {log: [0.1, 1.5]}
        blur: [0.2, 0.75]
        mottle: [0, 0.35]
        spikes: [0, 0.55]
        chroma_blur: [0.5, 5]
        chroma: {log: [0.08, 0.7]}
        jpeg: [68, 98]
      # Without this, the network knows that noise by JPEG's grid alone.
      - {<<: *jpeg, weight: 6, jpeg_cropped: true}
      # Resized or compressed afterwards
      - {weight: 3, sigma: {log: [2, 30]}, zoom: [1, 1.8], blur: [0, 0.7], chroma_blur: [0, 1.5], chroma: [0.3, 1.4], clip: true, bits: 8, image_scale: [1.3, 2.5]}
      - {weight: 2, sigma: {log: [3, 35]}, clip: true, jpeg: [60, 98], jpeg_cropped: true, image_scale: [1, 2]}
      - {weight: 4.5, sigma: {log: [3, 45]}, blur: [0.35, 0.9], chroma: [0.8, 1.3], image_scale: [1, 1.3]}
      # Sensor defects
      - weight: 2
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
  total_iter: 24000
  warmup_iter: 200
  objective: {type: Supervised, distance: log_mse}
  # With much less weight decay, the deep blocks fall silent.
  optim_g: {type: Muon, lr: 0.006, weight_decay: 0.07, adam_lr: 1.2e-3}
  scheduler: {type: LinearDecay}

val:
  val_freq: 1000

logger:
  print_freq: 100
  save_checkpoint_freq: 1000
