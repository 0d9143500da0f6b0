"""The ends of the core: its video ports, their framing and their clock."""
