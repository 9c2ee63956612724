"""What several tests share: base classes, stand-in servers and sample files."""
