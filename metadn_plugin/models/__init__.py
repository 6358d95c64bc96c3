"""BasicSR models: YAML in, calls to the core out."""
