"""Help with writing selectors and claims."""
