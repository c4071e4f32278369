"""Work on rows, as kernels: pure functions of an Arrow batch, which both engines run."""
