"""History through the core on a simulated clock, and its reports."""
