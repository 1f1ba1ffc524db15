"""Scoring any policy on episodes that all who are compared share. It needs no Paddle."""
