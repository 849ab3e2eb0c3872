"""Readers, the model file and checkpoints."""
