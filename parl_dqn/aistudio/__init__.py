"""Baidu AI Studio: writing a folder to upload, and what that folder does there."""
