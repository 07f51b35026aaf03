"""Child processes and temporary folders, none of which outlives the run."""
