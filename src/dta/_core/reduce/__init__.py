"""From a matrix of measurements to a few components."""
