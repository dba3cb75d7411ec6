"""Long runs against a real daemon on loopback. Each is bounded and stops by itself."""
