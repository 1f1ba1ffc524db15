"""Settings, presets, run folders, and what is done with a run."""
