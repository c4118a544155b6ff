"""From files, folders and archives to untyped objects that remember where they were written."""
