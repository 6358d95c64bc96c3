# Adapts the result of meta_rdn.yml to a sample photograph that it has not seen.
name: test_meta_rdn
model_type: TTAModel
manual_seed: 0

datasets:
  test:
    name: samples
    type: NoisyImageDataset
    dataroot_gt: builtin:val
    noise: {sigma: 25, clip: true, bits: 8}  # as saved in a PNG file

network_g:
  type: RDN

path:
  pretrain_network_g: experiments/meta_rdn/models/net_g_latest.pth

val:
  blind: true  # the noise is measured from the image; false tells the inner loop the true noise
  save_img: true
