"""The published method: equations 1 to 5, and the costs of the authors' slides."""
