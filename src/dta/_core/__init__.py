"""The method: arrays in, arrays out. Nothing here knows of AnnData or plotting."""
