"""What any computation needs: threads, compilation, hashing, progress and saved versions."""
