"""The API server's LimitRanger and ResourceQuota admission plugins."""
