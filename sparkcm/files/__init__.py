"""Users' files: finding them, turning their bytes into batches and back, and replacing them."""
