# What the model said in the file's `recording`. It is the default for a file that has one.
_target_: components.planners.recorded.Recorded
