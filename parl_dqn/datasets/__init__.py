"""Logged data: reading Minari datasets and .npz files, and writing them."""
