"""The parts that `fuse_producer`, `fuse_consumer` and `tile_and_fuse` share."""
