"""Finding minima: descent, refitting, the global search, polish and uncertainty."""
