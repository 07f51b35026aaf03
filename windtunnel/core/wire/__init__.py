"""What crosses the wire, for our links and the proxy alike."""
