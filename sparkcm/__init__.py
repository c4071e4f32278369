"""The best decision rule for any function of the confusion matrix, on Spark."""
