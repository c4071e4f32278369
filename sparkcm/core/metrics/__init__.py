"""Functions of the confusion matrix: true classes down, predicted classes across."""
