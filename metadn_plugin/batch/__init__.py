"""Denoising many files: which, where to, what was done, and a page to look at."""
