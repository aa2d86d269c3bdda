"""What limits or overrides the commanded velocity."""
