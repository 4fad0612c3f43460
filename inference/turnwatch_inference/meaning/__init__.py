"""What is done with sentence vectors: grouping dialogs, and matching watch lists."""
