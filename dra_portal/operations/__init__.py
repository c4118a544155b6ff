"""Running the portal: its log, its probes, and backups."""
