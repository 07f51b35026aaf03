"""Recording an agent's calls, and playing them back beneath the proxy's fronts."""
