"""How the result of an audit or a preview is laid out."""
