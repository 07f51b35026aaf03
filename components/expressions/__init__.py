"""What expressions can do besides Jinja's own filters: read English text, move dates and measure distances."""
