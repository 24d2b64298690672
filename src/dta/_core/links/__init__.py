"""Evidence that cells of two views are alike."""
