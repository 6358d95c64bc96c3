"""Noise, objectives, adaptation and meta-learning on plain tensors. Knows neither BasicSR nor files."""
