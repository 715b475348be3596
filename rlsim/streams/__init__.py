"""Between a source and the loop: making, reshaping and measuring out streams."""
