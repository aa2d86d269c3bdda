"""Camera-only TurtleBot navigation on a DNC neural map."""
