"""The option files, installed as `metadn_options` for `metadn init` to copy."""
