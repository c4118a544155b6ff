"""From a policy as written to its canonical object, and from there to its model."""
