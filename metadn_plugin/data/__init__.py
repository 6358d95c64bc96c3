"""Data sets for BasicSR and for `metadn evaluate`."""
