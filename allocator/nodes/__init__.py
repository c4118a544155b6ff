"""The scheduler's filters other than DRA, and the label requirements that they rest on."""
