"""One recipe in each file: see `transform_script.suggesting.recipe`."""
