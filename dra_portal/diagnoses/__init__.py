"""What the portal works out from a snapshot, and the pages and routes that show it."""
