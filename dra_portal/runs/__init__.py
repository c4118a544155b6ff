"""What-ifs against a snapshot."""
