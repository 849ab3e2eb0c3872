"""The time that each feature takes, beside its fastest peer."""
