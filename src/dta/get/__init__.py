"""Read stored results."""
