"""The loss and the validation metrics of each model."""
