"""What the build scripts share. It needs only the standard library, and is not installed."""
