"""The steps of a job that are the same for one label a row and for several."""
