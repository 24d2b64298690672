"""Tools that align cells and use the result."""
