"""What a server keeps in its data folder: records in SQLite, and files beside them."""
