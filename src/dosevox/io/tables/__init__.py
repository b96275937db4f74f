"""CSV files and workbooks, as users save them."""
