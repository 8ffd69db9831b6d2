"""The core holds what the fronts share. It imports no framework and opens no native library."""
