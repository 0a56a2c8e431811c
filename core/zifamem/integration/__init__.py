"""What every framework wrapper needs, so that the wrappers only translate types."""
