"""The proxy's side of the model APIs."""
