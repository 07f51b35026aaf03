"""Finding the text that fits a question: by shared words in `keywords`, and by meaning in the other modules."""
