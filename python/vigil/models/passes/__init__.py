"""From the IR to stages that are placed on a GPU."""
