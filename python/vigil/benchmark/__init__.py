"""What `python -m vigil bench` measures, and how."""
