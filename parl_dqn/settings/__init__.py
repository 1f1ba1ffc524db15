"""Settings, their flags, files and presets, and building the parts that they describe."""
