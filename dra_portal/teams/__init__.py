"""Teams: their members, the clusters that they see and the namespaces that they own."""
