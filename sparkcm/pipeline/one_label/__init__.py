"""How the pipeline reads, learns, decides and counts rows that each have one class."""
