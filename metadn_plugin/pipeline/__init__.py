"""What BasicSR's pipelines need to be safe and exact. `workarounds` puts these in place."""
