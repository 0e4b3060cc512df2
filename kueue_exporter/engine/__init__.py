"""The evaluation, its last stages, and the loops that run it."""
