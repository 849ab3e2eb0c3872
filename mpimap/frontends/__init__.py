"""The command line, the scikit-learn estimator and plots."""
