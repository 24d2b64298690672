"""The space that the views share, and what has no counterpart in it."""
