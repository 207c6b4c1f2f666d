"""What pictures and summaries show, as plain data and words. Nothing here imports matplotlib."""
