"""Acting, exploration and the collection loop."""
