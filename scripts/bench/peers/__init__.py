"""The estimators that a user would pick instead."""
