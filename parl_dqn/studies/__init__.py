"""Many runs at once: sweeps, tuning, and their reports."""
